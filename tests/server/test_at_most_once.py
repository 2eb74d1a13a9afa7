"""With `branching = "none"`, a call that has started never runs again."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from envwire import Client, EnvironmentFailed, StateLost, WorkerCrashed
from tests.environments import walk_alone
from tests.support import catalogue_of, eventually, serve


class Relay:
    """A TCP relay on loopback whose connections can be cut."""

    def __init__(self, target):
        self._target, self._sockets = ("127.0.0.1", int(target.rpartition(":")[2])), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            ends = self._listener.accept()[0], socket.create_connection(self._target)
            self._sockets += ends
            for pair in (ends, ends[::-1]):
                threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            return


@pytest.fixture(params=["Walk", "AsyncWalk"])
def served(request, tmp_path):
    journal = tmp_path / "journal"
    journal.touch()
    options = {"branching": "none", "journal": str(journal), "length": 2}
    single = options | {"length": 1}
    with serve(catalogue=catalogue_of(walk=(request.param, options), single=(request.param, single)), workers=1) as s:
        yield s, journal


def test_a_retry_after_a_cut_connection_gets_the_stored_result(served):
    server, journal = served
    relay = Relay(server.address)
    with Client(relay.address) as client, ThreadPoolExecutor() as threads:
        env, single = client.env("walk"), client.env("single")
        running = threads.submit(env.step, env.reset(), "sleep 0.5")
        eventually(lambda: "sleep 0.5" in journal.read_text())
        relay.cut()
        assert running.result().next_state.observation.text == walk_alone(0, ["x" * 9])[-1]
        running = threads.submit(single.score, 0, "sleep 0.6")
        eventually(lambda: "sleep 0.6" in journal.read_text())
        relay.cut()
        assert repr(running.result().total) == walk_alone(0, ["x" * 9])[-1]
    assert (journal.read_text().count("step"), journal.read_text().count("reset")) == (2, 2)


def test_a_call_that_died_with_its_worker_or_server_is_not_run_again(served):
    server, journal = served
    with Client(server.address) as client, ThreadPoolExecutor() as threads:
        env = client.env("single")
        with pytest.raises(WorkerCrashed):
            env.score(0, "segfault")
        running = threads.submit(env.score, 0, "sleep")
        eventually(lambda: "sleep" in journal.read_text())
        server.kill()
        server.start()
        with pytest.raises(StateLost, match="may have run already"):
            running.result()
    assert journal.read_text().splitlines() == ["reset", "step segfault", "reset", "step sleep"]


def test_an_outage_inside_a_call_is_not_retried(served, tmp_path):
    server, journal = served
    with Client(server.address) as client, pytest.raises(EnvironmentFailed, match="the service is down"):
        client.env("single").score(0, f"outage {tmp_path / 'over'}")
    assert journal.read_text().count("step") == 1


def test_each_score_of_a_batch_closes_its_instance_before_the_next_begins(tmp_path):
    options = {"branching": "none", "length": 1, "journal": str(journal := tmp_path / "journal")}
    with serve(catalogue=catalogue_of(walk=("Walk", options)), workers=1) as server, Client(server.address) as client:
        client.env("walk").score_many([(0, "a")] * 50)
        assert journal.read_text().splitlines()[:147] == ["reset", "step a", "close"] * 49
