"""Real servers and real data for the tests."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent


def data_file(name):
    folder = os.environ.get("ENVWIRE_TEST_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"set ENVWIRE_TEST_DATA to a folder that holds {name}")
    return Path(folder, name).resolve()


def sample(name):
    """The id of an environment in tests/environments.py."""
    return f"python/tests.environments:{name}"


def catalogue_of(**envs):
    """TOML that serves each `name=(class name, options)` from tests/environments.py."""
    lines = []
    for name, (kind, options) in envs.items():
        lines.append(f'envs.{name}.id = "{sample(kind)}"\n')
        lines += [f"envs.{name}.options.{key} = {json.dumps(value)}\n" for key, value in options.items()]
    return "".join(lines)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def cli(*arguments, input=None, env=None, cwd=ROOT):
    return subprocess.run(
        [sys.executable, "-m", "envwire", *map(str, arguments)],
        input=input,
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=120,
    )


class Server:
    """`envwire serve` in a process of its own. It keeps its port when it is started again."""

    def __init__(self, arguments, env, cwd):
        self.arguments, self.env, self.cwd = arguments, env, cwd
        self.address = "127.0.0.1:0"
        self._log = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115

    def launch(self):
        command = [sys.executable, "-m", "envwire", "serve", *self.arguments, "--listen", self.address]
        self.process = psutil.Popen(
            command, stdout=self._log, stderr=self._log, cwd=self.cwd, env=os.environ | self.env
        )

    def start(self):
        earlier = len(self.log())
        self.launch()

        def listening():
            assert self.process.poll() is None, self.log()
            return re.search(r"listening on (\S+)\n", self.log()[earlier:])

        self.address = eventually(listening, 900)[1]

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def workers(self):
        return [child for child in self.process.children() if not is_gone(child)]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
        return self.process.wait(30)


@contextlib.contextmanager
def serve(*ids, env=None, cwd=ROOT, catalogue=None, **flags):
    """Flags are the command line's, as in `workers=2` or `reveal=True`. `catalogue` is TOML text."""
    with tempfile.TemporaryDirectory() as folder:
        if catalogue:
            flags["config"] = Path(folder, "catalogue.toml")
            flags["config"].write_text(catalogue)
        words = [f"--{name}" if value is True else f"--{name}={value}" for name, value in flags.items()]
        server = Server([*map(str, ids), *words], env or {}, cwd)
        try:
            server.start()
            yield server
        finally:
            server.stop()
            server._log.close()
