"""Follows a page as its reader would: in a folder of their own, with one shell and one Python session."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path
from unittest import mock

import msgspec
import psutil
import yaml

from envwire_server.config import load_config
from tests.docs.pages import shows
from tests.support import ROOT, eventually, is_gone

_DONE = "--done--"
_IN_BACKGROUND = re.compile(r" &( +#.*)?$")
_RUNS_UNTIL_STOPPED = re.compile(r"^envwire (serve|ui|mcp .*--http)\b")
_PRINTED_IN_COMMENT = re.compile(r"^ *print\(.*\) +# ((?:[-\d(\[{]|True|False|None).*)", re.MULTILINE)
_URL_ELSEWHERE = re.compile(r"https?://(?!localhost\b|127\.0\.0\.1\b)\S+")


class Reader(contextlib.ExitStack):
    def __init__(self, page, folder, programs, ports):
        """`programs` is a virtual environment's `bin`. `ports` has a free port for each that the page names."""
        super().__init__()
        self._page, self._folder, self._programs, self._ports = page, folder, programs, ports
        self._servers, self._printed = {}, ""

    def localised(self, text):
        """With this machine for every host, and free ports."""

        def replace(match):
            host = match["host"] and ("127.0.0.1:" if match["host"][0].isdigit() else "localhost:")
            return f"{host or ''}{self._ports[match['port']]}"

        return re.sub(rf"(?P<host>\w[\w.-]*:)?\b(?P<port>{'|'.join(self._ports)})\b", replace, text)

    def follow(self, example):
        text, where = self.localised(example.text), f"{self._page}:{example.line}"
        assert not _URL_ELSEWHERE.search(text), f"{where} would reach another machine"
        match example.language:
            case "sh" if _RUNS_UNTIL_STOPPED.search(text) or _IN_BACKGROUND.search(text):
                self._start(text)
            case "sh" | "console":
                status, self._printed = _ask(self._shell, _shell_line(text))
                assert status == 0 or example.language == "console", f"{where}: {text}\n{self._printed}"
            case "python":
                status, self._printed = _ask(self._python, json.dumps(["\n" * (example.line - 1) + text, self._page]))
                assert status == 0, f"{where}\n{self._printed}"
                for shown in _PRINTED_IN_COMMENT.findall(text):
                    assert shows(self._printed, shown), f"{where} does not print {shown}:\n{self._printed}"
            case "text":
                assert shows(self._printed, text), f"{where} shows something other than:\n{self._printed}"
            case "toml":
                self._load_catalogue(text)
            case "json":
                [json.loads(value) for value in re.split(r"\n(?=[\[{])", text)]
            case "yaml":
                yaml.safe_load(text)
            case other:
                raise AssertionError(f"{where}: nothing here runs {other}")

    def _load_catalogue(self, text):
        """A pool is read only where it is used, so one that is shown alone gets an environment."""
        tables = msgspec.toml.decode(text)
        for pool in tables.get("pools", ()):
            tables.setdefault("envs", {})[f"in {pool}"] = {"id": "python/envwire:Environment", "pool": pool}
        (path := self._folder / "shown.toml").write_bytes(msgspec.toml.encode(tables))
        with mock.patch("envwire_server.config.interpreter_for"):  # It would download and install.
            load_config([], catalogue=path)

    def _start(self, command):
        """As in another terminal. A server that has the port already is stopped first."""
        if command.startswith("envwire serve") and "--listen" not in command:
            command = command.replace("serve", self.localised("serve --listen 127.0.0.1:50051"), 1)
        ports = [port for port in self._ports.values() if str(port) in command]
        for earlier in {self._servers.pop(port) for port in ports if port in self._servers}:
            _stop(earlier)
        log = self.enter_context(tempfile.NamedTemporaryFile("w+"))  # noqa: SIM115
        server = self._launch(
            ["bash", "-c", _IN_BACKGROUND.sub("", command)], self._variables(), subprocess.DEVNULL, log
        )
        self._servers |= dict.fromkeys(ports, server)

        def is_ready():
            self._printed = Path(log.name).read_text()
            assert server.poll() is None, f"{command}\n{self._printed}"
            return "listening on" in self._printed if "envwire " in command else _listens(server)

        eventually(is_ready, 240)

    @cached_property
    def _shell(self):
        model = self.localised("http://127.0.0.1:8000/v1")
        variables = {
            "PATH": os.pathsep.join([str(self._programs), os.environ["PATH"], "/usr/sbin"]),
            "CHECKOUT": str(ROOT),
            **dict.fromkeys(["XDG_STATE_HOME", "HF_HOME"], str(self._folder / "home")),
            **dict.fromkeys(["HF_HUB_OFFLINE", "UV_OFFLINE", "PYTHONUNBUFFERED"], "1"),
            **dict.fromkeys(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"], model),
        }
        return self._launch(["bash", "-o", "pipefail"], os.environ | variables)

    @cached_property
    def _python(self):
        return self._launch(["python", Path(__file__).with_name("console.py"), _DONE], self._variables())

    def _variables(self):
        """With those that the page has exported."""
        lines = _ask(self._shell, _shell_line("env -0"))[1].split("\0")
        return dict(line.split("=", 1) for line in lines if line)

    def _launch(self, command, variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE):
        streams = {"stdin": stdin, "stdout": stdout, "stderr": subprocess.STDOUT, "text": True}
        process = subprocess.Popen(command, cwd=self._folder, env=variables, start_new_session=True, **streams)
        self.callback(_stop, self.enter_context(process))
        return process


def _shell_line(command):
    return f"{{ {command}\n}} </dev/null; echo {_DONE} $?"


def _ask(session, line):
    print(line, file=session.stdin, flush=True)
    printed = ""
    for answer in session.stdout:
        text, is_done, status = answer.partition(_DONE)
        printed += text
        if is_done:
            return int(status), printed
    raise AssertionError(f"the session ended:\n{printed}")


def _family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def _listens(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return any(each.status == psutil.CONN_LISTEN for one in _family(process) for each in one.net_connections())


def _stop(process):
    if process.poll() is None:
        family = _family(process)
        os.killpg(process.pid, signal.SIGTERM)
        eventually(lambda: all(map(is_gone, family)))
        process.wait()
