import asyncio
import contextlib
import gc
import itertools
import math
import pickle
import runpy
import subprocess
import sys
import threading
import types

import pytest

import envwire
from envwire import InvalidRequest
from envwire.agents import (
    Action,
    AgentExecutionEngine,
    BaseAgent,
    OutOfTokens,
    Policy,
    PolicyUnusable,
    Reply,
    Start,
    Step,
    Trajectory,
    rollout,
)
from tests.support import ROOT, catalogue_of, eventually, sample, serve


async def go(messages):
    return "go"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    journal = tmp_path_factory.mktemp("walk") / "journal"
    catalogue = catalogue_of(
        countdown=("Countdown", {}), slow=("AsyncWalk", {"length": 3}), walk=("Walk", {"journal": str(journal)})
    )
    with serve(catalogue=catalogue, workers=1) as server:
        server.journal = journal
        yield server


@pytest.fixture
def client(server):
    with envwire.Client(server.address) as client:
        yield client


def test_an_rllm_agent_plays_a_game_with_the_right_steps_and_returns():
    example = runpy.run_path(ROOT / "examples/rllm_agent.py")
    with envwire.make("gymnasium/FrozenLake-v1", runtime="inline", is_slippery=False) as env:
        [played] = AgentExecutionEngine(env, example["scripted"], example["LakeAgent"], gamma=0.5).run([0])
    assert [step.action for step in played.steps] == ["down", "down", "right", "down", "right", "right"]
    assert [step.reward for step in played.steps] == [0, 0, 0, 0, 0, 1]
    assert [step.mc_return for step in played.steps] == [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1]
    assert [step.done for step in played.steps] == [False] * 5 + [True]
    assert [len(step.chat_completions) for step in played.steps] == [3, 5, 7, 9, 11, 13]
    assert (played.reward, played.success, played.ending) == (1, True, "terminated")


class Stepless(BaseAgent):
    def reset(self):
        pass

    def update_from_env(self, observation, reward, done, info, **kwargs):
        pass

    def update_from_model(self, response, **kwargs):
        return Action(2)


class OpensAStepWhenItObserves(Stepless):
    def reset(self):
        self._trajectory = Trajectory()

    trajectory = property(lambda self: self._trajectory)

    def update_from_env(self, observation, reward, done, info, **kwargs):
        self._trajectory.steps.append(Step(observation=observation))


@pytest.mark.parametrize("agent", [Stepless, OpensAStepWhenItObserves])
def test_each_reward_lands_on_the_step_that_earned_it(countdown, agent):
    [played] = AgentExecutionEngine(countdown, go, agent).run([0])
    steps = [(step.observation, step.action, step.reward) for step in played.steps]
    assert steps == [("3 left", "2", 0), ("2 left", "2", 0), ("1 left", "2", 1)]


def test_the_base_agents_defaults():
    agent = type("Bare", (BaseAgent,), {"reset": lambda self: None})()
    assert (agent.chat_completions, agent.trajectory.steps, agent.get_current_state()) == ([], [], None)
    with pytest.raises(NotImplementedError):
        agent.update_from_env("", 0, False, {})
    with pytest.raises(NotImplementedError):
        agent.update_from_model("")
    with pytest.raises(TypeError):
        BaseAgent()


def test_groups_come_in_order_from_any_kind_of_env(server, client, countdown):
    from_async = asyncio.run(envwire.AsyncClient(server.address).env("countdown"))
    with envwire.make(sample("Countdown")) as private:
        for env in (countdown, client.env("countdown"), from_async, private):
            played = AgentExecutionEngine(env, go, concurrency=3).run([2, 0, 1], n=2)
            found = [(each.task, each.start.sample, len(each.steps)) for each in played]
            assert found == [(2, 0, 5), (2, 1, 5), (0, 0, 3), (0, 1, 3), (1, 0, 4), (1, 1, 4)]


async def test_run_works_inside_a_running_loop(client):
    assert AgentExecutionEngine(client.env("countdown"), lambda messages: "go").run([0])[0].reward == 1


async def test_two_thousand_rollouts_are_under_way_together_without_a_thread_each(client):
    everyone, arrived, threads = asyncio.Event(), itertools.count(1), threading.active_count()

    async def wait_for_everyone(messages):
        if next(arrived) == 2048:
            assert threading.active_count() < threads + 10
            everyone.set()
        await everyone.wait()
        return "go"

    engine = AgentExecutionEngine(client.env("countdown"), wait_for_everyone, concurrency=2048, timeout=200)
    assert [played.reward for played in await engine.execute_tasks([0] * 512, n=4)] == [1] * 2048


def test_blocking_policies_overlap(countdown):
    together = threading.Barrier(8, timeout=100)
    played = AgentExecutionEngine(countdown, lambda messages: str(together.wait())).run([0], n=8)
    assert [each.reward for each in played] == [1] * 8


async def test_a_slow_step_holds_back_no_other_rollout(client):
    calls = itertools.count()

    async def stall_once(messages):
        return "go" if next(calls) else "wait 25"

    async with contextlib.aclosing(AgentExecutionEngine(client.env("slow"), stall_once).stream(range(20))) as stream:
        first = [await anext(stream) for _ in range(19)]
    assert {step.action for played in first for step in played.steps} == {"go"}


async def test_endless_tasks_are_drawn_only_as_needed(countdown):
    drawn = itertools.count()
    engine = AgentExecutionEngine(countdown, go, concurrency=4)
    async with contextlib.aclosing(engine.stream(0 for _ in drawn)) as stream:
        await anext(stream)
    assert next(drawn) == 4
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_a_failure_is_marked_has_no_reward_and_stops_no_other(countdown):
    def policy(messages):
        opening = messages[0]["content"]
        if opening == "4 left":
            raise TimeoutError("the model is asleep")
        if opening == "6 left":
            raise StopIteration
        return "raise" if opening == "5 left" and len(messages) > 1 else "go"

    played = AgentExecutionEngine(countdown, policy, timeout=100).run([0, 1, 2, 3, 99, 4])
    assert [each.reward for each in played] == [1, None, None, None, None, 1]
    assert [(each.failure.source, each.failure.kind) for each in played[1:5]] == [
        ("policy", "TimeoutError"),
        ("environment", "EnvironmentFailed"),
        ("policy", "RuntimeError"),
        ("environment", "InvalidRequest"),
    ]
    assert (played[2].ending, math.isnan(played[2].steps[0].mc_return)) == ("failed", True)


def test_an_agents_bug_comes_with_its_traceback(countdown):
    class Broken(Stepless):
        def update_from_model(self, response, **kwargs):
            return 1 / 0

    [played] = AgentExecutionEngine(countdown, go, Broken).run([0])
    assert played.failure.source == "agent"
    assert "1 / 0" in played.failure.traceback


def test_an_unusable_policy_stops_the_run(countdown):
    with pytest.raises(PolicyUnusable, match="must return a str or a Reply, not NoneType"):
        AgentExecutionEngine(countdown, lambda messages: None).run(itertools.repeat(0))
    with pytest.raises(PolicyUnusable, match="counts tokens"):
        AgentExecutionEngine(countdown, go, max_tokens=5).run([0])


def test_limits(countdown):
    budgets = []

    async def counting(messages, max_tokens):
        budgets.append(max_tokens)
        return Reply("go", response_tokens=4)

    async def stalling(messages):
        await asyncio.Event().wait()

    def outcome(policy, **limit):
        [played] = AgentExecutionEngine(countdown, policy, **limit).run([0])
        return played.ending, len(played.steps), played.reward

    assert outcome(go, max_steps=2) == ("max_steps", 2, 0)
    assert outcome(go, max_steps=3) == ("terminated", 3, 1)
    assert outcome(counting, max_tokens=7) == ("max_tokens", 2, 0)
    assert budgets == [7, 3]
    assert outcome(stalling, timeout=0.01) == ("failed", 0, None)


@pytest.mark.parametrize(
    ("seconds", "ending", "reward"),
    [([0.1] * 3, "timeout", 3), ([0.1, 0.1, 0.8], "failed", None), ([0.1, 0.7, 0.1], "failed", None)],
)
def test_playing_until_the_time_limit_keeps_its_score_and_a_stall_has_none(echo, monkeypatch, seconds, ending, reward):
    clock, remaining = [0.0], list(seconds)
    monkeypatch.setattr(rollout, "time", types.SimpleNamespace(monotonic=lambda: sum(clock)))

    async def policy(messages):
        clock.append(remaining.pop(0) * 1000)
        if not remaining:
            loop = asyncio.get_running_loop()
            loop.time = lambda now=loop.time: now() + 1000  # The limit's timer is due.
            await asyncio.Event().wait()
        return "go"

    [played] = AgentExecutionEngine(echo, policy, timeout=1000).run([0])
    assert (played.ending, played.reward, len(played.steps)) == (ending, reward, 2)


def test_the_garbage_collector_is_left_as_it_was(countdown):
    before = gc.get_threshold()
    with pytest.raises(PolicyUnusable):
        AgentExecutionEngine(countdown, lambda messages: None).run([0])
    assert gc.get_threshold() == before


@pytest.mark.parametrize("wrong", [{"max_steps": 0}, {"timeout": math.nan}, {"gamma": 2}, {"concurrency": 0}])
def test_wrong_limits_are_refused(countdown, wrong):
    with pytest.raises(InvalidRequest, match=next(iter(wrong))):
        AgentExecutionEngine(countdown, go, **wrong)


class Tokens(Policy):
    def __init__(self, room):
        self.room, self.ids = room, []

    def begin(self, trajectory):
        return Tokens(self.room)

    async def reply(self, messages, tools, max_tokens):
        if len(self.ids) == self.room:
            raise OutOfTokens
        self.ids.append(len(self.ids))
        return Reply("go", prompt_ids=[9, *self.ids[:-1]], response_ids=self.ids[-1:], logprobs=[-0.5], reasoning="hm")


def test_a_policy_keeps_tokens_for_each_rollout_until_they_run_out(countdown):
    for played in AgentExecutionEngine(countdown, Tokens(room=2)).run([0, 1]):
        assert [(step.prompt_ids, step.response_ids) for step in played.steps] == [([9], [0]), ([9, 0], [1])]
        assert (played.steps[1].logprobs, played.steps[1].thought) == ([-0.5], "hm")
        assert (played.ending, played.reward, played.steps[1].model_output.prompt_tokens) == ("max_tokens", 0, 2)


def test_a_first_prompt_that_does_not_fit_is_a_failure(countdown):
    [played] = AgentExecutionEngine(countdown, Tokens(room=0)).run([0])
    assert (played.reward, played.failure.kind) == (None, "OutOfTokens")


async def test_a_rollout_branches_from_any_step(client):
    async def thoughtful(messages):
        return Reply("on", reasoning="why not")

    engine = AgentExecutionEngine(client.env("slow"), thoughtful)
    trunk = await engine.rollout(Start(seed=7))
    again = await engine.rollout(trunk.branch(1))
    assert [step.reward for step in again.steps] == [step.reward for step in trunk.steps[1:]]
    assert again.steps[-1].chat_completions == trunk.steps[-1].chat_completions
    twig = await engine.rollout(again.branch(1))
    assert twig.steps[0].chat_completions == trunk.steps[-1].chat_completions

    other = await engine.rollout(trunk.steps[2].state, policy=lambda messages: "aside")
    assert [message["content"] for message in other.steps[0].chat_completions[1::2]] == ["on", "on", "aside"]
    assert other.reward != trunk.steps[2].reward
    assert (await engine.rollout(trunk.state)).failure.kind == "InvalidState"


async def test_abandoned_episodes_are_released(server, client):
    async def until_cancelled(messages):
        started.set()
        await asyncio.Event().wait()

    engine, started = AgentExecutionEngine(client.env("walk"), go, max_steps=2), asyncio.Event()
    await engine.rollout(0)
    await engine.rollout(0, policy=lambda messages: 1 / 0)
    cancelled = asyncio.create_task(engine.rollout(0, policy=until_cancelled))
    await started.wait()
    cancelled.cancel()
    await asyncio.wait([cancelled])
    assert eventually(lambda: server.journal.read_text().split().count("close") >= 3)


def test_a_long_trajectory_takes_linear_room_and_pickles(echo):
    def pickled(steps):
        return pickle.dumps(AgentExecutionEngine(echo, go, max_steps=steps).run([0])[0])

    short, long = pickled(100), pickled(400)
    assert len(long) < 6 * len(short)
    assert len(pickle.loads(short).steps[49].chat_completions) == 101


def test_importing_envwire_loads_no_more_of_the_agents_than_action():
    code = "import sys, envwire; print([m for m in sys.modules if m.startswith(('envwire.agents.', 'openai'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
