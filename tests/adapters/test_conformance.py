"""`envwire check` on environments of every adapter."""

import json

import pytest

from envwire.testing import assert_passes
from tests.support import sample

slow = pytest.mark.integration

REPEATS = {"ordinary play", "purity", "replay", "interleaving", "junk actions", "finite rewards"}
BRANCHES = REPEATS | {"snapshots"}
GRADES = REPEATS | {"empty answer", "reference answer", "no ground truth", "declared signals"}


def passed(id, **options):
    return {verdict.rule for verdict in assert_passes(id, **options).verdicts if verdict.status == "pass"}


@pytest.mark.parametrize(
    ("id", "options", "rules"),
    [
        (sample("Quiz"), {}, GRADES - {"reference answer"}),
        (sample("Walk"), {"branching": "copy", "reusable": True}, BRANCHES),
        pytest.param(sample("Walk"), {"branching": "fork"}, BRANCHES, marks=slow),
        pytest.param(sample("Walk"), {}, REPEATS, marks=slow),
        pytest.param(sample("Walk"), {"branching": "none"}, {"ordinary play", "junk actions"}, marks=slow),
        pytest.param(sample("SavedWalk"), {"branching": "copy"}, BRANCHES, marks=slow),
        pytest.param(sample("AsyncWalk"), {"branching": "copy"}, BRANCHES, marks=slow),
        pytest.param(sample("AsyncWalk"), {"branching": "fork"}, BRANCHES, marks=slow),
        pytest.param(sample("Countdown"), {}, REPEATS, marks=slow),
        pytest.param(sample("Echo"), {}, REPEATS, marks=slow),
        pytest.param(sample("Counter"), {}, REPEATS, marks=slow),
        pytest.param(sample("Unseeded"), {}, REPEATS, marks=slow),
        pytest.param(sample("Reader"), {"branching": "fork"}, BRANCHES, marks=slow),
        ("gymnasium/FrozenLake-v1", {}, BRANCHES | {"declared signals"}),
        pytest.param("gymnasium/Blackjack-v1", {}, REPEATS, marks=slow),
        pytest.param("gymnasium/CartPole-v1", {}, REPEATS, marks=slow),
        pytest.param("gymnasium/Taxi-v4", {}, BRANCHES, marks=slow),
        pytest.param("reasoning_gym/leg_counting", {"size": 20, "seed": 1}, GRADES, marks=slow),
        pytest.param("reasoning_gym/countdown", {"size": 20, "seed": 1}, GRADES, marks=slow),
    ],
)
def test_an_environment_passes(id, options, rules):
    assert passed(id, **options) >= rules


SUMS = [{"question": f"What is {n} + 2?", "answer": str(n + 2)} for n in range(8)]
CAPITALS = [
    {"question": f"What is the capital of {country}?", "choices": ["Lima", "Oslo", "Rome"], "answer": capital}
    for country, capital in [("Peru", "Lima"), ("Norway", "Oslo"), ("Italy", "Rome")]
]


@pytest.mark.parametrize("rows", [SUMS, pytest.param(CAPITALS, marks=slow)], ids=["numbers", "choices"])
def test_a_data_file_passes(rows, tmp_path):
    path = tmp_path / "questions.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    assert passed(f"huggingface/{path}") >= GRADES
