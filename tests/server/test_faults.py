import asyncio
import contextlib
import random

import pytest

from envwire import AsyncClient, Client, StepTimeout, WorkerCrashed
from tests.environments import walk_alone
from tests.support import catalogue_of, eventually, serve

FAULTS = {
    "sleep": (StepTimeout, "did not answer in 2 s"),
    "spin": (StepTimeout, "did not answer in 2 s"),
    "segfault": (WorkerCrashed, "took its process down"),
    "_exit": (WorkerCrashed, "took its process down"),
    "hog": (WorkerCrashed, "more than 200 MiB"),
}
CATALOGUE = catalogue_of(
    pure=("Countdown", {"start": 9}),
    replay=("Walk", {}),
    fork=("Walk", {"branching": "fork"}),
    overlapping=("AsyncWalk", {}),
)


@pytest.fixture(scope="module")
def server():
    with serve(catalogue=CATALOGUE + "pools.python.memory_mb = 200", workers=2, timeout=2) as server:
        yield server


@pytest.fixture
async def client(server):
    async with AsyncClient(server.address) as client:
        yield client


async def play(env, seed, actions):
    texts = [(state := await env.reset(seed=seed)).observation.text]
    for action in actions:
        state = (await env.step(state, action)).next_state
        texts.append(state.observation.text)
    return texts


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("name", "bystanders"), [("pure", 255), ("replay", 255), ("overlapping", 255), ("fork", 15)])
async def test_a_fault_fails_one_call(client, name, bystanders, fault):
    env = await client.env(name)
    episodes = [play(env, seed, "abcd") for seed in range(bystanders)]
    episodes.insert(bystanders // 2, play(env, 0, ["a", fault]))
    outcomes = await asyncio.gather(*episodes, return_exceptions=True)
    failure, (kind, message) = outcomes.pop(bystanders // 2), FAULTS[fault]
    assert (type(failure), message in str(failure)) == (kind, True), failure
    countdown = [f"{left} left" for left in (9, 8, 7, 6, 5)]
    assert outcomes == [countdown if name == "pure" else walk_alone(seed, "abcd") for seed in range(bystanders)]


@pytest.mark.parametrize(
    ("action", "kind"),
    [("task segfault", WorkerCrashed), ("callback segfault", WorkerCrashed), ("callback spin", StepTimeout)],
)
async def test_a_fault_in_an_async_environments_own_task_is_traced_to_its_call(client, action, kind):
    env = await client.env("overlapping")
    episodes = [play(env, 0, [action]), *(play(env, seed, ["wait 0.05"]) for seed in range(8))]
    failure, *others = await asyncio.gather(*episodes, return_exceptions=True)
    assert (type(failure), others) == (kind, [walk_alone(seed, ["x" * 9]) for seed in range(8)])


async def test_an_async_timeout_cancels_only_its_task(client, server):
    env = await client.env("overlapping")
    await env.reset_many([(0, 0)] * 32)
    workers = server.workers()
    hang, *others = await asyncio.gather(
        play(env, 0, ["wait 1000"]), *(play(env, 1, ["wait 1"]) for _ in range(200)), return_exceptions=True
    )
    assert (type(hang), others) == (StepTimeout, [walk_alone(1, ["x" * 6])] * 200)
    assert server.workers() == workers


async def test_an_async_call_that_computes_in_bursts_has_its_whole_timeout(client):
    env = await client.env("overlapping")
    assert await play(env, 0, ["bursts 55"]) == walk_alone(0, ["x" * 9])
    with pytest.raises(StepTimeout):
        await play(env, 0, ["bursts 1000"])


async def test_steady_live_traffic_starves_neither_pure_calls_nor_a_shared_replay():
    catalogue = CATALOGUE + catalogue_of(copy=("Walk", {"branching": "copy"}))
    with serve(catalogue=catalogue, workers=1) as server:
        async with AsyncClient(server.address) as client:
            pure, live, copy = [await client.env(name) for name in ("pure", "replay", "copy")]
            deep = await copy.reset()
            for _ in range(20):
                deep = (await copy.step(deep, "sleep 0.01")).next_state
            traffic = asyncio.gather(*(play(live, seed, ["sleep 0.01"] * 200) for seed in range(8)))
            await asyncio.sleep(0.1)
            assert (await pure.reset()).observation.text == "9 left"
            branches = await copy.step_many([(deep, "")] * 64)
            assert ({result.next_state.metadata.step for result in branches}, traffic.done()) == ({21}, False)
            traffic.cancel()
            await asyncio.gather(traffic, return_exceptions=True)


async def test_time_in_the_queue_does_not_count(client):
    env = await client.env("pure")
    results = await env.step_many([(await env.reset(), "sleep 0.5")] * 12)
    assert [result.next_state.observation.text for result in results] == ["8 left"] * 12


async def test_a_slow_call_holds_back_neither_finished_nor_movable_ones(tmp_path):
    with serve(catalogue=CATALOGUE, workers=2) as server:
        async with AsyncClient(server.address) as client:
            env = await client.env("pure")
            state = await env.reset()
            calls = [asyncio.create_task(env.step(state, "spin" if n == 20 else "")) for n in range(100)]
            slow = calls.pop(20)
            assert len(await asyncio.gather(*calls)) == 99
            assert not slow.done()
            slow.cancel()
        server.kill()


async def test_replies_that_wait_in_a_worker_are_neither_lost_nor_held_again_after_a_slow_call():
    with serve(catalogue=CATALOGUE, workers=1) as server:
        async with AsyncClient(server.address) as client:
            env = await client.env("pure")
            state = await env.reset()
            await env.step_many([(state, "")] * 2000)
            results = await env.step_many([(state, text) for text in [""] * 20 + ["segfault", ""]])
            assert [type(result) is WorkerCrashed for result in results] == [False] * 20 + [True, False]
            await env.step_many([(state, "")] * 2000 + [(state, "sleep 0.05")])
            *quick, slow = (asyncio.create_task(env.step(state, text)) for text in [""] * 20 + ["sleep"])
            assert (len(await asyncio.gather(*quick)), slow.done()) == (20, False)
            slow.cancel()
        server.kill()


def test_a_crash_is_tried_once_more(tmp_path):
    journal = tmp_path / "journal"
    with serve(catalogue=catalogue_of(quiz=("Walk", {"journal": str(journal), "length": 1})), workers=1) as server:
        with Client(server.address) as client, pytest.raises(WorkerCrashed, match="exit status 3"):
            client.env("quiz").score(0, "_exit")
    assert journal.read_text().count("_exit") == 2


@pytest.mark.parametrize("abandon", ["cancel", "close"])
async def test_calls_that_nobody_waits_for_do_not_run(tmp_path, abandon):
    journal = tmp_path / "journal"
    with serve(catalogue=catalogue_of(walk=("Walk", {"journal": str(journal)})), workers=1) as server:
        async with AsyncClient(server.address) as client, AsyncClient(server.address) as other:
            env = await client.env("walk")
            states = await env.reset_many([(0, 0)] * 100)
            calls = asyncio.create_task(env.step_many([(state, "sleep 1") for state in states]))
            await asyncio.to_thread(eventually, lambda: "sleep" in journal.read_text())
            calls.cancel() if abandon == "cancel" else await client.close()
            await asyncio.gather(calls, return_exceptions=True)
            await (await other.env("walk")).reset()
    assert journal.read_text().count("sleep") < 5


@pytest.mark.parametrize("reveal", [{}, {"reveal": True}], ids=["hidden", "shown"])
def test_endless_printing_fills_no_disk(reveal):
    with serve(catalogue=CATALOGUE, workers=1, timeout=1, **reveal) as server, Client(server.address) as client:
        env = client.env("pure")
        with pytest.raises(StepTimeout):
            env.step(env.reset(), f"print {10**9}")
        assert ("ZQ-7741" in server.log(), len(server.log()) < 300_000) == (bool(reveal), True)


@pytest.mark.parametrize(("count", "kills"), [(200, 8), pytest.param(1000, 24, marks=pytest.mark.integration)])
async def test_no_error_reaches_the_caller_while_workers_and_replicas_are_killed(count, kills):
    choices = random.Random(0)
    catalogue = catalogue_of(replay=("Walk", {}), copy=("Walk", {"branching": "copy"}))
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(serve(catalogue=catalogue, workers=2)) for _ in range(2)]
        async with AsyncClient([server.address for server in servers]) as client:
            envs = [await client.env(name) for name in ("replay", "copy")]
            rounds = [asyncio.Event() for _ in range(kills)]

            async def episode(seed):
                env = envs[seed % 2]
                state = await env.reset(seed=seed)
                for began in rounds:
                    await began.wait()
                    state = (await env.step(state, "a")).next_state
                return [message["content"] for message in state.observation.messages[::2]]

            episodes = asyncio.gather(*map(episode, range(count)))
            for number, began in enumerate(rounds):
                began.set()
                await asyncio.sleep(choices.uniform(0, 0.1))
                server = choices.choice(servers)
                if number % 4 == 0:
                    server.kill()
                    await asyncio.to_thread(server.start)
                else:
                    choices.choice(await asyncio.to_thread(eventually, server.workers)).kill()
                    await asyncio.sleep(0.5)
            assert await episodes == [walk_alone(seed, "a" * kills) for seed in range(count)]
