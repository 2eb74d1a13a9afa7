"""For the tests of adapters whose libraries speak in chat messages, or over HTTP."""

import socket
import subprocess
import sys

from envwire import Action, ToolCall
from tests.support import ROOT, eventually


def calls(*pairs):
    """An action with a call for each (name, arguments)."""
    return Action(tool_calls=[ToolCall(f"call{n}", name, arguments) for n, (name, arguments) in enumerate(pairs)])


def said(observation):
    """The role and content of each message that the environment added in this turn."""
    start = len(observation.previous.messages) + 1 if observation.previous else 0
    return [(message["role"], message["content"]) for message in observation.messages[start:]]


class WebServer:
    """Runs `python -m module PORT` on loopback. It keeps its port when it is started again."""

    def __init__(self, module):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._address = listener.getsockname()
        self._command = [sys.executable, "-m", module, str(self._address[1])]
        self.url = "http://{}:{}".format(*self._address)

    def __enter__(self):
        self._process = subprocess.Popen(self._command, cwd=ROOT)
        eventually(self._is_listening, 240)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def _is_listening(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(self._address) == 0
