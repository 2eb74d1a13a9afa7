import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from envwire import Client, Unavailable
from tests.environments import GOLD, walk_alone
from tests.support import ROOT, Server, catalogue_of, eventually, is_gone, sample, serve


def health(server, service=""):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), 20)
    return response.ServingStatus.Name(response.status)


def test_an_episode_goes_on_after_the_server_is_killed():
    with serve(sample("Walk"), workers=1) as server, Client(server.address) as client, ThreadPoolExecutor() as threads:
        env = client.env(sample("Walk"))
        state = env.step(env.reset(seed=7), "a").next_state
        server.kill()
        during_the_outage = threads.submit(env.step, state, "b")
        server.start()
        assert during_the_outage.result().next_state.observation.text == walk_alone(7, "ab")[-1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_no_process_is_left_behind(number, tmp_path):
    journal = tmp_path / "journal"
    catalogue = catalogue_of(forked=("Walk", {"branching": "fork"}), walk=("Walk", {"journal": str(journal)}))
    with serve(catalogue=catalogue, workers=1) as server, ThreadPoolExecutor() as threads:
        with Client(server.address) as client:
            for env in (client.env("forked"), client.env("walk")):
                state = env.step(env.reset(), "spawn").next_state
            threads.submit(env.step, state, "spin")
            eventually(lambda: "spin" in journal.read_text())
            family = server.process.children(recursive=True)
            server.process.send_signal(number)
            assert server.process.wait(30) == (-number if number == signal.SIGKILL else 0)
        assert len(family) == 5
        eventually(lambda: all(map(is_gone, family)))
        assert "Traceback" not in server.log()


def test_a_stop_finishes_running_calls_and_closes_instances(tmp_path):
    journal = tmp_path / "journal"
    with serve(catalogue=catalogue_of(walk=("Walk", {"journal": str(journal)})), workers=1) as server:
        with Client(server.address) as client, ThreadPoolExecutor() as threads:
            env = client.env("walk")
            running = threads.submit(env.step, env.reset(), "sleep 0.5")
            eventually(lambda: "sleep" in journal.read_text())
            assert server.stop() == 0
            assert running.result().next_state.metadata.step == 1
    assert journal.read_text().split("\n") == ["reset", "step sleep 0.5", "close", "close", ""]


@pytest.mark.parametrize(("grace", "action", "is_finished"), [(1000, "sleep 3.5", True), (1, "sleep", False)])
def test_a_drain_waits_for_a_running_call_until_its_grace_is_over(tmp_path, grace, action, is_finished):
    journal = tmp_path / "journal"
    with serve(catalogue=catalogue_of(walk=("Walk", {"journal": str(journal)})), workers=1, grace=grace) as server:
        with Client(server.address, retry_seconds=0) as client, ThreadPoolExecutor() as threads:
            env = client.env("walk")
            running = threads.submit(env.step, env.reset(), action)
            eventually(lambda: "sleep" in journal.read_text())
            assert server.stop() == 0
            assert running.exception() is None if is_finished else isinstance(running.exception(), Unavailable)
        assert "Traceback" not in server.log()


def test_a_stop_while_loading_is_clean(tmp_path):
    (tmp_path / "order").write_text("sleep")
    server = Server([sample("NeedsFile"), "-o", f"path={tmp_path / 'order'}", "--workers=1"], {}, ROOT)
    server.launch()
    (worker,) = eventually(server.workers)
    assert (server.stop(), server.log()) == (0, "")
    assert is_gone(worker)


def test_health_answers_while_every_worker_is_busy(tmp_path):
    journal = tmp_path / "journal"
    with serve(catalogue=catalogue_of(walk=("Walk", {"journal": str(journal)})), workers=1) as server:
        with ThreadPoolExecutor() as threads, Client(server.address) as client:
            env = client.env("walk")
            busy = threads.submit(env.step, env.reset(), "spin")
            eventually(lambda: "spin" in journal.read_text())
            assert (health(server), health(server, "walk"), busy.done()) == ("SERVING", "SERVING", False)
        server.kill()


@pytest.mark.parametrize(
    ("text", "reason"), [("raise", "did not load again"), ("other data", "changed since the server")]
)
def test_a_pool_that_cannot_restart_backs_off_and_shows_in_health(tmp_path, text, reason):
    data = tmp_path / "data"
    data.write_text("")
    catalogue = catalogue_of(needy=("NeedsFile", {"path": str(data)})) + f'envs.other.id = "{sample("Quiz")}"\n'
    with serve(catalogue=catalogue + 'envs.other.pool = "own"', workers=1) as server:
        with Client(server.address, retry_seconds=0.1) as client:
            env = client.env("needy")
            state = env.reset()
            data.write_text(text)
            for worker in server.workers():
                worker.kill()
            eventually(lambda: "tried again in 0.4 s" in server.log())
            assert [health(server, name) for name in ("", "needy", "other")] == ["NOT_SERVING"] * 2 + ["SERVING"]
            with pytest.raises(Unavailable, match=reason):
                env.step(state, "")
            assert GOLD not in server.log()
            data.write_text("")
            eventually(lambda: health(server) == "SERVING")
            assert env.step(state, "").next_state.observation.text == "2 left"
