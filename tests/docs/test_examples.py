"""Runs every code block of the README and the docs. `settings.py` has what a page assumes, and what cannot run."""

import contextlib
import re
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.client.agents.endpoint import endpoint
from tests.docs.pages import PAGES, examples
from tests.docs.reader import Reader
from tests.docs.settings import NEVER_RUN, SETTINGS, Setting
from tests.fleet.support import program
from tests.support import ROOT, data_file

MODEL_PORT = "8000"
_PORT = re.compile(r"(?<=[\w\]]:)\d{4,5}\b|(?<=--port )\d+|(?<=--http )\d+")
_FILE_NAME = re.compile(r"# (\w+\.py)")


def case(page):
    setting = SETTINGS.get(page, Setting())
    return pytest.param(page, setting, id=page, marks=[pytest.mark.integration] * bool(setting.slow or setting.suite))


@pytest.mark.parametrize(("page", "setting"), [case(page) for page in PAGES if examples(page)])
def test_a_reader_can_follow(page, setting, tmp_path):
    steps = [
        *setting.before,
        *(adapted(each, setting) for each in examples(page) if runs(each, setting)),
        *setting.after,
    ]
    text = "\n".join(step.text for step in steps)
    for name in setting.programs:
        program(name)
    with contextlib.ExitStack() as stack:
        ports = {port: stack.enter_context(reserved_port()) for port in {"50051", MODEL_PORT, *_PORT.findall(text)}}
        if f":{MODEL_PORT}/v1" in text:
            ports[MODEL_PORT] = stack.enter_context(endpoint(setting.model())).server_port
        reader = stack.enter_context(Reader(page, tmp_path, programs_of(setting.suite), ports))
        furnish(tmp_path, steps, setting, reader)
        for step in steps:
            reader.follow(step)


@contextlib.contextmanager
def reserved_port():
    """A server can listen on it, but the system gives it to nobody who asks for a free one."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def runs(example, setting):
    is_listed = any(words in example.text for words in setting.not_run)
    return not is_listed and not any(re.search(pattern, example.text) for pattern in NEVER_RUN)


def adapted(example, setting):
    for old, new in setting.instead.items():
        example = replace(example, text=example.text.replace(old, new))
    return example


def furnish(folder, steps, setting, reader):
    """The reader's own files, and those that the page shows: its first catalogue, and each block with a file's name."""
    shutil.copytree(Path(__file__).with_name("files"), folder, dirs_exist_ok=True)
    for name in ("examples", "deploy"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("clients", "secrets"))
    for path, name in setting.data.items():
        (folder / path).unlink(missing_ok=True)
        (folder / path).symlink_to(data_file(name))
    for step in reversed(steps):
        names = [name for name, words in setting.saved_as.items() if words in step.text]
        names += _FILE_NAME.findall(step.text.partition("\n")[0]) + ["catalogue.toml"] * (step.language == "toml")
        for name in names:
            (folder / name).write_text(reader.localised(step.text))


def programs_of(suite):
    if not suite:
        return Path(sys.executable).parent
    if not (ROOT / (stamp := f".tools/suites/{suite}/.installed")).exists():
        subprocess.run(["make", stamp], cwd=ROOT, check=True)
    return ROOT / f".tools/suites/{suite}/bin"


@pytest.mark.parametrize("page", SETTINGS)
def test_no_setting_is_stale(page):
    setting, text = SETTINGS[page], "\n".join(example.text for example in examples(page))
    assert [
        words for words in [*setting.not_run, *setting.instead, *setting.saved_as.values()] if words not in text
    ] == []
