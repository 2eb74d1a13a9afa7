"""Replicas, real balancers with the files in deploy/, and load that checks every step."""

import collections
import contextlib
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envwire import EnvwireError
from tests.fleet.environments import trail
from tests.support import ROOT, eventually, serve

TRAIL = "python/tests.fleet.environments:Trail"
_BALANCERS = {
    "nginx": (
        "nginx/nginx.conf",
        "listen 50051",
        ["-e", "stderr", "-g", "daemon off; pid nginx.pid;", "-p", ".", "-c"],
    ),
    "haproxy": ("haproxy/haproxy.cfg", "bind :50051", ["-db", "-f"]),
}


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")


def catalogue(length=1000):
    return f"""
    envs.trail = {{ id = "{TRAIL}", options = {{ length = {length} }} }}
    envs.leased = {{ id = "{TRAIL}", options = {{ length = 3, branching = "none" }} }}
    """


def replica(length=1000, **settings):
    return serve(catalogue=catalogue(length), **{"workers": 1, "grace": 25} | settings)


@contextlib.contextmanager
def replicas(count, length=1000, **settings):
    with contextlib.ExitStack() as stack:
        with ThreadPoolExecutor(count) as threads:
            servers = list(threads.map(lambda _: stack.enter_context(replica(length, **settings)), range(count)))
        for server in servers:
            stack.callback(lambda server=server: server.process.poll() is None and server.kill())
        yield servers


def port_of(name_or_address):
    """Of a replica's name, as in `state.replica`, or of its address."""
    return int(name_or_address.partition("/")[0].rpartition(":")[2])


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def balancer(name, servers, edits=None):
    """Gives one address for three servers. "list" is no balancer at all."""
    if name == "list":
        yield ",".join(server.address for server in servers)
        return
    (file, listen, flags), address = _BALANCERS[name], free_address()
    text = (ROOT / "deploy" / file).read_text().replace(listen, f"{listen.split()[0]} {address}")
    for old, new in (edits or {}).items():
        assert old in text
        text = text.replace(old, new)
    for number, server in enumerate(servers, 1):
        text = text.replace(f"replica-{number}:50051", server.address)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "config")).write_text(text)
        with subprocess.Popen([program(name), *flags, path], cwd=folder) as process:
            try:
                eventually(lambda: _listens(address))
                yield address
            finally:
                process.terminate()


def _listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port_of(address))) == 0


class Load:
    """Episodes of Trail in lockstep, each followed by a new one."""

    def __init__(self, env, count):
        self._env, self._seeds = env, iter(range(10**9))
        self._episodes = self._begin(count)
        self.rounds, self.steps, self._steps_run = 0, collections.Counter(), {}

    @property
    def ports(self):
        """Where the episodes are now."""
        return collections.Counter(port_of(state.replica) for state, _, _ in self._episodes)

    @property
    def replayed(self):
        return sum(self._steps_run.values()) - self.steps.total()

    def play_round(self):
        action, going_on = f"round {self.rounds}", []
        results = _checked(self._env.step_many([(state, action) for state, _, _ in self._episodes]))
        for result, (_, seed, actions) in zip(results, self._episodes, strict=True):
            state = result.next_state
            assert state.observation.text == trail(seed, [*actions, action])
            self.steps[state.replica] += 1
            self._steps_run[state.replica] = max(self._steps_run.get(state.replica, 0), result.info["steps_run"])
            if not result.done:
                going_on.append((state, seed, [*actions, action]))
        self._episodes = going_on + self._begin(len(results) - len(going_on))
        self.rounds += 1

    @contextlib.contextmanager
    def in_background(self):
        """Gives a function like `eventually`, which also raises the load's errors."""

        def play():
            while not over.is_set():
                self.play_round()
                over.wait(0.05)

        over = threading.Event()
        with ThreadPoolExecutor(1) as threads:
            playing = threads.submit(play)
            try:
                yield lambda condition: eventually(lambda: playing.result() if playing.done() else condition(), 90)
            finally:
                over.set()
                playing.result()

    def _begin(self, count):
        seeds = [next(self._seeds) for _ in range(count)]
        states = _checked(self._env.reset_many([(0, seed) for seed in seeds]))
        return [(state, seed, []) for state, seed in zip(states, seeds, strict=True)]


def _checked(results):
    for result in results:
        if isinstance(result, EnvwireError):
            raise result
    return results
