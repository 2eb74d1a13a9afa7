"""The trainers' suites run the code of the docs, so that the two cannot drift."""

import re

from tests.support import ROOT


def block(page, heading, language="python"):
    """The first block in this language after the heading."""
    _, found, rest = (ROOT / "docs" / page).read_text("utf-8").partition(f"{heading}\n")
    assert found, f"{page} has no heading {heading}"
    return re.search(rf"^```{language}\n(.*?)^```", rest, re.DOTALL | re.MULTILINE)[1]
