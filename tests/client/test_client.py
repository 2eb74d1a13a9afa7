import asyncio
import dataclasses
import gc
import multiprocessing
import pickle
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import envwire
from envwire import AsyncClient, Client, InvalidRequest, Unavailable
from envwire.transport.dispatcher import Dispatcher
from tests.environments import walk_alone
from tests.support import ROOT, eventually, is_gone, sample, serve

WALK, COUNTDOWN = sample("Walk"), sample("Countdown")


@pytest.fixture(scope="module")
def server():
    with serve(WALK, COUNTDOWN, sample("Quiz"), workers=2, reveal=True) as server:
        yield server


@pytest.fixture
def frames(monkeypatch):
    sent, next_frame = [], Dispatcher.next_frame

    def counting(self, lane):
        if frame := next_frame(self, lane):
            sent.append(frame)
        return frame

    monkeypatch.setattr(Dispatcher, "next_frame", counting)
    return sent


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def play(env, seed):
    state = env.reset(seed=seed)
    for action in "abc":
        state = env.step(state, action).next_state
    return state.observation.text


async def test_the_async_client_has_every_method(server):
    async with AsyncClient(server.address) as client:
        env, quiz = await client.env(WALK), await client.env(sample("Quiz"))
        state = await env.reset(seed=1)
        await env.checkpoint(state)
        (result,) = await env.step_many([(state, "a")])
        await env.release(state)
        assert (await env.step(state, "a")).next_state == result.next_state
        (question,) = await quiz.reset_many([(0, 0)])
        assert await quiz.score_many([(0, await quiz.reveal(question))]) == [await quiz.score(0, "ZQ-7741")]
    with pytest.raises(InvalidRequest, match="closed"):
        await env.reset()


async def test_ten_thousand_calls_at_once_succeed_and_share_frames(server, frames):
    async with AsyncClient(server.address) as client:
        env = await client.env(COUNTDOWN)
        states = await asyncio.gather(*(env.reset(task=call % 10) for call in range(10_000)))
    assert [state.observation.text for state in states] == [f"{3 + call % 10} left" for call in range(10_000)]
    assert len(frames) < 200


def test_more_calls_than_the_window_holds_wait_their_turn(server):
    with Client(server.address) as client:
        scores = client.env(sample("Quiz")).score_many([(0, "ZQ-7741"), (0, "x" * 4000)] * 20_000)
    assert [score.total for score in scores] == [1, 0] * 20_000


def test_threads_share_a_client_and_its_frames(server, frames):
    with Client(server.address) as client, ThreadPoolExecutor(64) as threads:
        env = client.env(WALK)
        texts = list(threads.map(lambda seed: play(env, seed), range(256)))
    assert texts == [walk_alone(seed, "abc")[-1] for seed in range(256)]
    assert len(frames) < 256 * 4


def test_an_async_client_serves_one_event_loop_after_another(server):
    env = asyncio.run(AsyncClient(server.address).env(COUNTDOWN))
    state = asyncio.run(env.reset())
    assert asyncio.run(env.step(state, "")).next_state.observation.text == "2 left"


async def test_clients_pickle_as_their_settings(server):
    async with AsyncClient(server.address) as client:
        env = pickle.loads(pickle.dumps(await client.env(COUNTDOWN)))
    assert (await env.reset()).observation.text == "3 left"
    assert repr(pickle.loads(pickle.dumps(Client(free_address(), token="secret")))).count("secret") == 0


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_an_env_works_in_other_processes(server, method):
    with Client(server.address) as client:
        env = client.env(WALK)
        with multiprocessing.get_context(method).Pool(2) as pool:
            texts = pool.starmap_async(play, [(env, seed) for seed in range(4)]).get(60)
        assert texts == [play(env, seed) for seed in range(4)]


@pytest.mark.parametrize("script", ["sync", "async", "make"])
def test_an_inherited_env_works_after_fork_and_the_parent_goes_on(server, script):
    setup = {
        "sync": f"env = envwire.Client({server.address!r}).env({COUNTDOWN!r}); reset = env.reset",
        "make": f"env = envwire.make({COUNTDOWN!r}); reset = env.reset",
        "async": f"env = asyncio.run(envwire.AsyncClient({server.address!r}).env({COUNTDOWN!r}))\n"
        "reset = lambda: asyncio.run(env.reset())",
    }[script]
    program = f"""
import asyncio, os, sys, envwire
{setup}
reset()
if os.fork() == 0:
    print("child", reset().observation.text)
    sys.exit()
print("status", os.wait()[1], reset().observation.text)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, cwd=ROOT)
    assert done.stdout == "child 3 left\nstatus 0 3 left\n", done.stderr


def test_an_unknown_environment_is_named_with_its_nearest(server):
    with Client(server.address) as client, pytest.raises(InvalidRequest, match=f"Did you mean '{WALK}'"):
        client.env(WALK + "s")


@pytest.mark.parametrize("address", ["", "localhost", "http://localhost:80", "a:1,b"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InvalidRequest, match="HOST:PORT"):
        Client(address)


async def test_no_server_is_unavailable():
    address = free_address()
    with Client(address, retry_seconds=0.2) as client, pytest.raises(Unavailable, match=address):
        client.environments()
    async with AsyncClient(address, retry_seconds=0.2) as client:
        with pytest.raises(Unavailable, match=address):
            await client.environments()


def test_a_dead_address_among_live_ones_is_passed_over(server):
    port = server.address.rpartition(":")[2]
    with Client(f"{free_address()}, dns:///localhost:{port}") as client:
        assert play(client.env(WALK), 1) == walk_alone(1, "abc")[-1]


def test_an_environments_outage_is_retried(server, tmp_path):
    with Client(server.address) as client:
        env = client.env(COUNTDOWN)
        assert env.step(env.reset(), f"outage {tmp_path / 'over'}").next_state.observation.text == "2 left"
    assert (tmp_path / "over").exists()


def test_closing_ends_the_calls_that_wait(server):
    client = Client(server.address)
    env = client.env(COUNTDOWN)
    state = env.reset()
    threading.Timer(0.2, client.close).start()
    with pytest.raises(InvalidRequest, match="closed"):
        env.step(state, "sleep 2")


async def test_a_client_outlives_a_state_that_cannot_be_sent_and_the_cancelling_of_all_tasks(server):
    async with AsyncClient(server.address) as client:
        env = await client.env(COUNTDOWN)
        state = await env.reset()
        odd = dataclasses.replace(state, metadata=dataclasses.replace(state.metadata, episode_id=3))
        results = await env.step_many([(state, ""), (odd, ""), (state, "")])
        assert [type(result) for result in results] == [envwire.StepResult, envwire.InvalidState, envwire.StepResult]
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        assert await env.step(state, "") == results[0]


def test_a_forgotten_client_leaves_no_thread(server):
    gc.collect()
    before = set(threading.enumerate())
    Client(server.address).env(COUNTDOWN).reset()
    gc.collect()
    eventually(lambda: set(threading.enumerate()) <= before)


def test_a_private_server_is_started_again_and_ends_with_its_env():
    before = set(psutil.Process().children(recursive=True))
    with envwire.make(WALK) as env:
        state = env.step(env.reset(seed=1), "a").next_state
        (gateway,) = set(psutil.Process().children()) - before
        gateway.kill()
        assert env.step(state, "b").next_state.observation.text == walk_alone(1, "ab")[-1]
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) > 1
    assert all(map(is_gone, started))


def test_a_private_server_ends_when_its_parent_is_killed():
    program = f"import envwire; env = envwire.make({COUNTDOWN!r}); print(flush=True); env.step(env.reset(), 'spin')"
    parent = psutil.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, cwd=ROOT)
    with parent:
        parent.stdout.readline()
        family = parent.children(recursive=True)
        parent.kill()
    assert len(family) > 1
    eventually(lambda: all(map(is_gone, family)))


def test_importing_envwire_loads_no_grpc_and_no_server():
    program = "import sys, envwire; print({'grpc', 'envwire_server', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
