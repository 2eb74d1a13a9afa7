"""Weights and reward functions, added to environments that know nothing of them."""

import asyncio
import dataclasses
import json
import random

import numpy as np
import pytest

import envwire
from envwire import Action, Client, EnvironmentFailed, InvalidRequest, InvalidState, RewardType, Signal, ToolCall
from tests.environments import GOLD, Countdown, note, walk_alone
from tests.support import sample, serve

HERE = "tests.server.test_added_signals"


def inline(kind, **options):
    return envwire.make(sample(kind), runtime="inline", **options)


def brevity(turn):
    return 1 / len(turn.action.text)


async def brevity_later(turn):
    await asyncio.sleep(0)
    return brevity(turn)


def report(turn):
    """Different on every call, which a replay would notice, and it draws from the global generator."""
    note(turn.action.text if turn.action.text.startswith("/") else None, turn.step)
    seen = [turn.prompt, turn.before, turn.after, turn.done]
    return Signal("any", RewardType.STEP, random.SystemRandom().random() + random.random(), feedback=json.dumps(seen))


class OwnOptions(Countdown):
    def __init__(self, attempts=1, signals=("reward",)):
        super().__init__(start=attempts)
        self.signals = signals


class TakesAnything(Countdown):
    def __init__(self, **options):
        super().__init__(**options)


class Undeclared(Countdown):
    signals = ()


def test_a_weight_changes_only_its_signal():
    with inline("Quiz", signals={"reward": {"weight": 0.25}}) as env:
        assert env.score(0, GOLD).signals == (Signal("reward", RewardType.OUTCOME, 1.0, 0.25),)
        assert env.spec.signals == ("reward",)


def test_a_function_sees_the_whole_turn():
    turns = []
    with inline("Countdown", start=2, signals={"watch": {"function": turns.append}}) as env:
        state = env.reset(task=0, seed=7)
        result = env.step(env.step(state, "a").next_state, "b")
        assert env.spec.signals == ("reward", "watch")
        assert env.spec.deterministic
    assert list(result.rewards.by_name()) == ["reward"]
    assert [turn.done for turn in turns] == [False, True]
    assert {field.name: getattr(turns[1], field.name) for field in dataclasses.fields(turns[1])} == {
        "task": 0,
        "seed": 7,
        "step": 2,
        "prompt": "2 left",
        "before": "1 left",
        "action": Action("b"),
        "after": "0 left",
        "hidden": 1,
        "next_hidden": 0,
        "done": True,
        "success": True,
        "signals": result.rewards,
        "info": {},
    }


def test_a_turn_has_messages_and_tool_results_as_text_and_knows_of_max_steps():
    turns = []
    with inline("Echo", signals={"watch": {"function": turns.append}}) as env:
        env.step(env.reset(), Action("hm", [ToolCall("1", "add", {"a": 1})]))
    with inline("Countdown", max_steps=1, signals={"watch": {"function": turns.append}}) as env:
        assert env.step(env.reset(), "").truncated
    assert (turns[0].prompt, turns[0].after) == ("system: Be brief.\n\nuser: Hello", "{'a': 1}\n\nhm")
    assert turns[1].done


@pytest.mark.parametrize(
    ("answer", "table", "expected"),
    [
        (True, {}, (RewardType.OUTCOME, 1.0, 1.0, None)),
        (0, {}, (RewardType.OUTCOME, 0.0, 1.0, None)),
        (np.float32(0.5), {"weight": 0, "type": "format"}, (RewardType.FORMAT, 0.5, 0.0, None)),
        (Signal("x", RewardType.STEP, 2, 3, "Hm."), {}, (RewardType.STEP, 2.0, 3.0, "Hm.")),
        (Signal("x", RewardType.STEP, None, 3, "Hm."), {"weight": 4}, (RewardType.STEP, None, 4.0, "Hm.")),
    ],
)
def test_what_a_function_may_return(answer, table, expected):
    with inline("Quiz", signals={"mine": {"function": lambda turn: answer, **table}}) as env:
        assert env.score(0, "").by_name("mine") == Signal("mine", *expected)


@pytest.mark.parametrize(("answer", "message"), [("1", "a number, a Signal or None"), (float("nan"), "not finite")])
def test_an_unusable_answer_is_an_error(answer, message):
    with inline("Quiz", signals={"mine": {"function": lambda turn: answer}}) as env:
        with pytest.raises(EnvironmentFailed, match=message):
            env.score(0, "")


@pytest.mark.parametrize("runtime", ["inline", "process"])
def test_plain_and_async_functions_keep_their_order(runtime):
    signals = {"late": {"function": f"{HERE}:brevity_later", "weight": 2}, "soon": {"function": f"{HERE}:brevity"}}
    with envwire.make(sample("Quiz"), runtime=runtime, signals=signals) as env:
        rewards = env.score(0, "four")
    assert [signal.name for signal in rewards.signals] == ["reward", "late", "soon"]
    assert rewards.total == 0.75


WALKS = [(kind, branching) for kind in ("Walk", "AsyncWalk") for branching in ("replay", "copy", "fork", "none")]
RULES = """
import asyncio

def leak(turn):
    raise ValueError(turn.hidden)

async def hang(turn):
    await asyncio.sleep(1000 * (turn.action.text == "hang"))
    return 1
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    (folder / "my_rules.py").write_text(RULES)
    walks = "".join(
        f"""
        [envs.{kind}-{branching}]
        id = "{sample(kind)}"
        options.branching = "{branching}"
        signals.report = {{ function = "{HERE}:report", deterministic = false }}
        signals.short.function = "{HERE}:brevity_later"
        """
        for kind, branching in WALKS
    )
    (folder / "catalogue.toml").write_text(f"""{walks}
        [envs.leak]
        id = "{sample("Quiz")}"
        signals.mine.function = "my_rules:leak"
        [envs.hang]
        id = "{sample("Quiz")}"
        pool = "impatient"
        signals.mine.function = "my_rules:hang"
        [pools.impatient]
        timeout = 2
    """)
    with serve(config=folder / "catalogue.toml", workers=1) as running:
        yield running


def check_walk(env, journal):
    actions = [str(journal)] * 3
    states = [env.reset(seed=5)]
    for action in actions:
        states.append(env.step(states[-1], action).next_state)
    expected = walk_alone(5, actions)
    assert [state.observation.text for state in states] == expected
    branches = 0 if env.spec.branching == "none" else 3
    for _ in range(branches):
        result = env.step(states[2], actions[2])
        assert json.loads(*result.rewards.feedback_texts()) == [expected[0], expected[2], expected[3], False]
        assert result.rewards.by_name("short").reward == 1 / len(actions[2])
    assert journal.read_text().split() == ["1", "2", "3"] + ["3"] * branches
    assert not env.spec.deterministic


@pytest.mark.parametrize(("kind", "branching"), WALKS)
def test_signals_run_on_the_new_step_only_when_served(server, tmp_path, kind, branching):
    with Client(server.address) as client:
        check_walk(client.env(f"{kind}-{branching}"), tmp_path / "journal")


@pytest.mark.parametrize(("kind", "branching"), WALKS)
def test_signals_run_on_the_new_step_only_inline(tmp_path, kind, branching):
    signals = {"report": {"function": report, "deterministic": False}, "short": {"function": brevity_later}}
    with inline(kind, branching=branching, signals=signals) as env:
        check_walk(env, tmp_path / "journal")


def test_a_functions_exception_is_an_error_that_keeps_the_gold(server):
    with Client(server.address) as client:
        with pytest.raises(EnvironmentFailed, match=r"ValueError \(at my_rules.py") as caught:
            client.env("leak").score(0, "")
    assert GOLD not in str(caught.value) + server.log()


def test_a_function_that_hangs_fails_one_call(server):
    with Client(server.address) as client:
        hung, sound = client.env("hang").score_many([(0, "hang"), (0, GOLD)])
    assert isinstance(hung, envwire.StepTimeout)
    assert sound.total == 2


@pytest.mark.parametrize(
    "other",
    [
        {},
        {"signals": {"short": {"function": f"{HERE}:brevity", "weight": 2}}},
        {"signals": {"short": {"function": f"{HERE}:brevity_later"}}},
        {"signals": {"short": {"function": f"{HERE}:brevity"}, "reward": {"weight": 2}}},
        {"signals": {"short": {"function": f"{HERE}:brevity"}}, "attempts": 2},
    ],
)
def test_states_do_not_move_between_different_signals(other):
    with inline("Quiz", signals={"short": {"function": brevity}}) as env, inline("Quiz", **other) as changed:
        with pytest.raises(InvalidState, match="another version"):
            changed.step(env.reset(), "a")


def test_empty_options_add_nothing():
    with inline("Quiz") as plain, inline("Quiz", signals={}, attempts=None) as env:
        assert env.step(plain.reset(), GOLD).success


def test_a_constructor_that_names_the_options_gets_them():
    with envwire.make(f"python/{HERE}:OwnOptions", runtime="inline", attempts=5, signals=["mine"]) as env:
        assert (env.reset().observation.text, env.spec.signals, env.spec.max_steps) == ("5 left", ("mine",), None)
    with envwire.make(f"python/{HERE}:TakesAnything", runtime="inline", signals={"reward": {"weight": 3}}) as env:
        assert env.step(env.reset(), "").rewards.by_name("reward").weight == 3


def test_a_clash_with_an_undeclared_signal_is_an_error():
    with envwire.make(f"python/{HERE}:Undeclared", runtime="inline", signals={"reward": {"function": brevity}}) as env:
        with pytest.raises(EnvironmentFailed, match="has a signal 'reward' already"):
            env.step(env.reset(), "a")


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        (["reward"], "a table for each name"),
        ({"reward": 0.5}, "signals.reward must be a table"),
        ({"reward": {}}, "give a `function` or a `judge`"),
        ({"rewad": {"weight": 1}}, "unknown signal 'rewad'. Did you mean 'reward'"),
        ({"reward": {"wieght": 1}}, "in signals.reward: unknown setting 'wieght'. Did you mean 'weight'"),
        ({"reward": {"weight": "one"}}, "Expected `float"),
        ({"reward": {"weight": float("inf")}}, "finite"),
        ({"reward": {"function": brevity}}, "has a signal 'reward' already"),
        ({"x": {"function": brevity, "judge": {}}}, "not both"),
        ({"x": {"function": brevity, "type": "style"}}, "'style'"),
        ({"x": {"function": "rules.py:brevity"}}, "signals.x.function: .* must name a module and"),
        ({"x": {"function": "brevity"}}, "signals.x.function: .* must name a module and"),
        ({"x": {"function": "no_such_module:f"}}, "there is no module 'no_such_module'"),
        ({"x": {"function": f"{HERE}:nothing"}}, "unknown class or function 'nothing'"),
        ({"x": {"function": f"{HERE}:GOLD"}}, "unknown class or function 'GOLD'"),
        ({"x": {"function": lambda prompt, completion: 0}}, "a function of one argument"),
    ],
)
def test_a_wrong_table_is_refused_with_its_fix(signals, message):
    with pytest.raises(InvalidRequest, match=message):
        inline("Quiz", signals=signals)
