import itertools
import random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envwire import RewardType, Signal
from envwire.agents import Failure
from envwire.evaluation.records import Run, Sample, Settings, StepRecord, Subject
from envwire.evaluation.summary import pass_at_k, success_rate, summarise
from envwire.evaluation.terminal import describe

FAILED = "failed"
quick = settings(derandomize=True, deadline=None, max_examples=40)


def sample(task, verdict, *signals):
    if verdict is FAILED:
        return Sample(environment="e", task=task, ending="failed", reward=None, failure=Failure("policy", "Out", ""))
    step = StepRecord(1, "", 0.0, signals, prompt_tokens=10, response_tokens=3)
    reward = float(bool(verdict))
    return Sample(environment="e", task=task, ending="terminated", reward=reward, success=verdict, steps=[step])


def summary_of(samples):
    run = Run(started="", versions={}, settings=Settings("m", samples=4), environments=[Subject("e", 2, 8)])
    return summarise(run, samples)[0]


def by_task(*tasks):
    return summary_of(sample(task, verdict) for task, verdicts in enumerate(tasks) for verdict in verdicts)


def test_pass_at_k_is_taken_for_each_task_and_then_averaged():
    assert by_task([True] * 4, [False] * 4).pass_at == {1: 0.5, 2: 0.5, 4: 0.5}
    assert by_task([True, False] * 2, [True, False] * 2).pass_at == pytest.approx({1: 0.5, 2: 5 / 6, 4: 1})


@quick
@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_pass_at_k_is_the_mean_over_all_subsets(verdicts, data):
    k = data.draw(st.integers(1, len(verdicts)))
    expected = fmean(map(any, itertools.combinations(verdicts, k)))
    assert pass_at_k(len(verdicts), sum(verdicts), k) == pytest.approx(expected)


def test_failures_are_counted_apart_and_never_as_zero():
    summary = by_task([True, FAILED, FAILED], [False] * 4)
    assert (summary.scored, summary.failed, summary.missing, summary.failures) == (5, 2, 1, {"policy: Out": 2})
    assert (summary.success.value, summary.reward, summary.response_tokens) == (0.5, 0.5, 15)
    nothing = by_task([FAILED])
    assert (nothing.reward, nothing.success, nothing.pass_at, nothing.response_tokens) == (None, None, {}, None)


def test_failures_cannot_flatter_a_score_unseen():
    summary = by_task([True] * 4, [True, FAILED, FAILED, FAILED], [FAILED] * 4)
    assert (summary.success.value, summary.success_at_worst) == (1, pytest.approx(5 / 12))
    assert summary.pass_tasks == {1: 2, 2: 1, 4: 1}
    assert "41.7%, if all that failed" in describe([summary])
    assert describe([summary]).count("of only 1 of the tasks") == 2
    assert "at worst" not in describe([by_task([True, False])])


def test_an_episode_without_a_verdict_is_unsolved_unless_there_are_no_verdicts():
    assert by_task([True, None]).success.value == 0.5
    assert by_task([None, None]).success is None


def test_a_signal_that_never_came_is_zero_and_one_without_a_number_is_left_out():
    def judged(reward):
        return Signal("judge", RewardType.OUTCOME, reward, weight=3, feedback="Fine.")

    assert summary_of([sample(0, True, judged(1.0)), sample(1, True)]).signals == {"judge": 0.5}
    assert summary_of([sample(0, True, judged(1.0)), sample(1, True, judged(None))]).signals == {"judge": 1.0}


@pytest.mark.parametrize(("right", "tasks", "low", "high"), [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611)])
def test_the_interval_is_wilsons_and_copies_of_a_sample_do_not_narrow_it(right, tasks, low, high):
    for copies in (1, 4):
        rate = success_rate([[task < right] * copies for task in range(tasks)])
        assert (rate.low, rate.high) == pytest.approx((low, high), abs=1e-4)


@quick
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=5), min_size=1, max_size=9))
def test_the_interval_holds_the_rate(tasks):
    rate = success_rate(tasks)
    assert 0 <= rate.low <= rate.value <= rate.high <= 1
    assert rate.low < rate.high


@pytest.mark.parametrize("tasks", [2, 5, 20])
def test_the_interval_covers_the_true_rate_even_with_few_tasks(tasks):
    draw = random.Random(0).random

    def interval():
        return success_rate([[draw() < chance for _ in range(8)] for chance in (draw() for _ in range(tasks))])

    assert fmean(rate.low <= 0.5 <= rate.high for rate in (interval() for _ in range(1000))) > 0.94
