"""What can be checked without running it, in every block and in the prose: links, commands, extras and targets."""

import ast
import importlib
import re
import shlex
from urllib.parse import urlsplit

import msgspec
import pytest

from envwire import cli
from tests.docs.pages import PAGES, anchors, examples, shows, spans
from tests.support import ROOT

each_page = pytest.mark.parametrize("page", sorted({*PAGES, *(path.name for path in ROOT.glob("*.md"))}))


def commands(page):
    return [example.text.replace("\\\n", "") for example in examples(page) if example.language in ("sh", "console")]


def quoted(page):
    return [span.content for span in spans(page, "code_inline")]


@each_page
def test_links_and_anchors_resolve(page):
    broken = []
    for span in spans(page, "link_open", "image"):
        link = urlsplit(span.attrGet("href") or span.attrGet("src"))
        target = ((ROOT / page).parent / link.path if link.path else ROOT / page).resolve()
        if not link.scheme and not (target.exists() and (not link.fragment or link.fragment in anchors(target))):
            broken.append(link.geturl())
    assert broken == []


@each_page
def test_commands_parse(page):
    for line in re.findall(r"^ *envwire (.*?)(?: &)?$", "\n".join(commands(page)), re.MULTILINE):
        assert callable(cli.parse(shlex.split(line, comments=True)).run)


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_prose_have_real_flags(page, capsys):
    for verb, rest in re.findall(r"^envwire ([a-z]+)(.*)", "\n".join(quoted(page)), re.MULTILINE):
        with pytest.raises(SystemExit, match="0"):
            cli.parse([verb, "--help"])
        assert set(re.findall(r"--[\w-]+", rest)) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


@each_page
def test_extras_and_make_targets_exist(page):
    text = "\n".join([*quoted(page), *(example.text for example in examples(page))])
    extras = msgspec.toml.decode((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named = re.findall(r"""(?:envwire|(?<=["' ])\.)\[([a-z,_-]+)\]""", text) + re.findall(r"EXTRAS=([a-z,_-]+)", text)
    assert {extra for names in named for extra in names.split(",")} <= extras.keys()

    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    targets += [f"suite-{path.parent.name}" for path in ROOT.glob("tests/suites/*/requirements.txt")]
    assert set(re.findall(r"^make ([a-z][a-z\d_-]*)(?![\w-])", text, re.MULTILINE)) <= set(targets)


@each_page
def test_python_imports_real_names(page):
    """Also in the blocks that cannot run here."""
    for example in examples(page):
        for node in ast.walk(ast.parse(example.text)) if example.language == "python" else ():
            if isinstance(node, ast.ImportFrom) and node.module.startswith("envwire"):
                module = importlib.import_module(node.module)
                assert [alias.name for alias in node.names if not hasattr(module, alias.name)] == []


def test_shown_output_is_compared_line_by_line():
    assert shows("a\nb  \nc\nd\n", "b\n...\nd\n")
    assert not shows("118\n", "18")
    assert not shows("a\nb\nc\n", "a\nc\n")
