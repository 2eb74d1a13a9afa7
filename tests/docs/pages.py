"""Reads the README and the docs as a Markdown viewer does."""

import re
import subprocess
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

from tests.support import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Example:
    """A code block, or one command of a shell block. With the language "text", it is what the one before prints."""

    language: str
    text: str
    line: int = 0


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def spans(page, *kinds):
    """What is inside the page's paragraphs, headings and tables."""
    return [child for token in tokens(page) for child in token.children or () if child.type in kinds]


def anchors(page):
    titles = [
        title for before, title in zip(tokens(page), tokens(page)[1:], strict=False) if before.type == "heading_open"
    ]
    return {re.sub(r"[^\w\- ]", "", title.content.lower()).replace(" ", "-") for title in titles}


@cache
def examples(page):
    return [example for token in tokens(page) if token.type == "fence" for example in _split(token)]


def _split(block):
    line, language = block.map[0] + 2, block.info or "text"
    if language == "console":
        command, _, output = block.content.removeprefix("$ ").partition("\n")
        yield from [Example("console", command, line), Example("text", output, line + 1)]
    elif language == "sh":
        lines = []
        for number, text in enumerate(block.content.splitlines(), line):
            lines += [text] if lines or text.partition("#")[0].strip() else []
            if lines and _is_whole(command := "\n".join(lines)):
                yield Example("sh", command, number + 1 - len(lines))
                lines = []
        assert not lines, f"bash cannot read the block at line {line}"
    else:
        yield Example(language, block.content, line)


def _is_whole(command):
    return not command.endswith("\\") and subprocess.run(["bash", "-nc", command], capture_output=True).returncode == 0


def shows(output, shown):
    """Whether `output` holds these lines, where a line of three dots stands for any lines."""
    lines = (".*" if line == "..." else re.escape(line.rstrip()) + " *" for line in shown.splitlines())
    return re.search("^" + "\n".join(lines) + "$", output, re.DOTALL | re.MULTILINE) is not None
