"""`attempts`: try, get feedback, try again."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envwire
from envwire import (
    Action,
    Environment,
    EnvironmentFailed,
    InvalidRequest,
    InvalidState,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    ToolCall,
)
from tests.environments import GOLD
from tests.support import cli, sample

GUESS = "python/tests.server.test_attempts:Guess"


class Guess(Environment[int]):
    """Pays for near misses, charges for wild ones, and tells the solution at the end."""

    max_steps = 1
    signals = ("closeness",)

    def __init__(self, terminates=True, decides=True):
        self.terminates, self.decides = terminates, decides

    def reset(self, task, seed):
        return TimeStep("Guess.", hidden=77)

    def step(self, hidden, action):
        guess = int(action.text)
        hint = None if guess == hidden else "Higher." if guess < hidden else "Lower."
        rewards = SignalBundle([Signal("closeness", RewardType.OUTCOME, 1 - abs(guess - hidden) / 2, feedback=hint)])
        success = guess == hidden if self.decides else None
        return TimeStep(f"It was {hidden}.", rewards=rewards, terminated=self.terminates, success=success)


def play(env, actions):
    state, results = env.reset(), []
    for action in actions:
        results.append(env.step(state, action))
        state = results[-1].next_state
        if results[-1].done:
            break
    return results


@pytest.fixture(scope="module")
def guess():
    with envwire.make(GUESS, runtime="inline", attempts=3) as env:
        yield env


def test_feedback_leads_to_another_try_until_success(guess):
    low, high, right = play(guess, ["76", "80", "77"])
    assert low.next_state.observation.text == "That is not right.\n\nHigher.\n\nTry again. You have 2 attempts left."
    assert high.next_state.observation.text == "That is not right.\n\nLower.\n\nTry again. You have 1 attempt left."
    assert [(r.done, r.success) for r in (low, high, right)] == [(False, False), (False, False), (True, True)]
    assert low.rewards.signals == (Signal("closeness", RewardType.OUTCOME, 0.5, 0.0, "Higher."),)
    assert guess.spec.max_steps == 3
    assert guess.spec.deterministic


@pytest.mark.parametrize("terminates", [True, False])
@pytest.mark.parametrize("actions", [["77"], ["1", "77"], ["1", "2", "3"]])
def test_it_ends_as_the_environment_ends(terminates, actions):
    with envwire.make(GUESS, runtime="inline", attempts=3, terminates=terminates) as env:
        *earlier, last = play(env, actions)
        assert len(earlier) == len(actions) - 1
        assert (last.terminated, last.truncated, last.success) == (terminates, not terminates, "77" in actions)
        with pytest.raises(InvalidState, match="has ended"):
            env.step(last.next_state, "77")


@given(st.lists(st.integers(73, 81).map(str), min_size=3, max_size=3))
def test_an_episode_pays_what_its_last_answer_would_have_paid_at_once(guess, actions):
    results = play(guess, actions)
    last = int(actions[len(results) - 1])
    assert sum(result.rewards.total for result in results) == 1 - abs(last - 77) / 2
    assert guess.score(0, str(last)).total == 1 - abs(last - 77) / 2


def test_a_function_can_charge_for_attempts():
    signals = {"delay": {"function": lambda turn: turn.step - 1, "weight": -0.25}}
    with envwire.make(sample("Quiz"), runtime="inline", attempts=3, signals=signals) as env:
        assert [result.rewards.total for result in play(env, ["a", "b", GOLD])] == [0, 0, 0.5]


def test_an_answer_by_tool_call_gets_a_result(guess):
    result = guess.step(guess.reset(), Action("1", [ToolCall("call-1", "submit")]))
    assert [message["role"] for message in result.next_state.observation.messages[1:]] == ["assistant", "tool", "user"]


def test_a_data_set_branches_between_attempts_through_a_server(tmp_path):
    questions = tmp_path / "questions.jsonl"
    questions.write_text('{"question": "What is 6 times 7?", "answer": "42"}\n')
    with envwire.make(f"huggingface/{questions}", attempts=2, signals={"format": {"weight": 0.5}}) as env:
        wrong = env.step(env.reset(), "<answer>41</answer>")
        right, wrong_again = (env.step(wrong.next_state, f"<answer>{n}</answer>") for n in (42, 43))
        assert env.reveal(wrong.next_state) == {"task": 0, "answer": "42"}
    assert wrong.next_state.observation.text == "That is not right.\n\nTry again. You have 1 attempt left."
    assert [(r.rewards.total, r.done) for r in (wrong, right, wrong_again)] == [(0, False), (1.5, True), (0.5, True)]


def test_reasoning_gym_takes_attempts():
    with envwire.make("reasoning_gym/leg_counting", runtime="inline", size=5, seed=1, attempts=2) as env:
        answer = env.reveal(env.reset())["answer"]
        assert [result.success for result in play(env, ["<answer>-1</answer>", answer])] == [False, True]


def test_envwire_check_passes():
    checked = cli("check", sample("Quiz"), "-o", "attempts=3")
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("Walk", {"attempts": 2}, "this is a LiveEnvironment"),
        ("Countdown", {"attempts": 2, "max_steps": 5}, "up to 5 steps"),
        *(("Quiz", {"attempts": count}, "a whole number from 1") for count in (0, -1, True, 2.5, "3", 10**9)),
    ],
)
def test_it_is_refused_where_it_cannot_work(kind, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(sample(kind), runtime="inline", **options)


def test_what_only_a_step_shows_is_refused_then():
    with envwire.make(sample("Countdown"), runtime="inline", attempts=2) as env:
        with pytest.raises(InvalidRequest, match="this one went on"):
            play(env, ["a"])
    with envwire.make(GUESS, runtime="inline", attempts=2, decides=False) as env:
        with pytest.raises(EnvironmentFailed, match="success as None"):
            play(env, ["77"])
