import json

import datasets
import pytest

import envwire
from envwire import InvalidRequest
from envwire.training import Scorer, Task, dataset, splits
from tests.client.training.environments import id_of
from tests.support import cli, sample


def questions(table):
    return {prompt[-1]["content"] for prompt in table["prompt"]}


@pytest.mark.parametrize(
    ("format", "reference"),
    [
        ("trl", lambda row: row["task"]),
        ("verl", lambda row: row["reward_model"]["ground_truth"]),
        ("openrlhf", lambda row: row["label"]),
    ],
)
def test_rows_hold_messages_and_references_but_no_answers(client, format, reference):
    env = client.env("sums")
    rows = list(dataset(env, [11, 22], seeds=2, system="Add.", format=format))
    assert [[said["content"] for said in row["prompt"]] for row in rows] == [
        ["Add.", f"{task} + {other}?"] for task in (11, 22) for other in (7000, 7001)
    ]
    answers = ["7011", "7012", "7022", "7023"]
    assert [score.total for score in Scorer(env).score(list(map(reference, rows)), answers)] == [1.5] * 4
    assert not any(answer in json.dumps(rows).replace(env.spec.fingerprint, "") for answer in answers)


def test_a_system_prompt_joins_the_environments_once(client):
    env = client.env("guess")
    (row,) = dataset(env, 1, system="Be brief.", format="openrlhf")
    assert row["prompt"][0]["content"] == "Be brief.\n\nPlay."
    assert Task.parse(row["label"]).opening(env.reset().observation.messages) == row["prompt"]


def test_a_repeated_question_is_on_one_side():
    with envwire.make(id_of("Sums"), runtime="inline", distinct=30) as env:
        parts = splits(env, held_out=0.3)
    assert len(parts["train"]) + len(parts["test"]) == 200
    assert not questions(parts["train"]) & questions(parts["test"])


def test_neighbouring_reasoning_gym_seeds_do_not_leak():
    def parts(seed):
        with envwire.make("reasoning_gym/leg_counting", runtime="inline", size=60, seed=seed) as env:
            return {name: questions(table) for name, table in splits(env, held_out=0.25).items()}

    one, other = parts(42), parts(43)
    assert one["train"] & other["train"]
    assert not (one["train"] | other["train"]) & (one["test"] | other["test"])


def test_a_game_that_always_opens_alike_is_split_by_task(client):
    parts = splits(client.env("guess"), held_out=0.2)
    assert sorted(Task.parse(task).task for table in parts.values() for task in table["task"]) == list(range(100))
    assert 10 <= len(parts["test"]) <= 30


def test_a_live_environment_needs_a_count():
    with envwire.make(sample("Walk"), runtime="inline") as env:
        assert len(dataset(env, 40)) == 40
        with pytest.raises(InvalidRequest, match="say how many"):
            dataset(env)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda env: dataset(env, 201), "only 200 tasks"),
        (lambda env: dataset(env, [200]), "out of range"),
        (lambda env: dataset(env, 0), "at least one"),
        (lambda env: dataset(env, format="vrl"), "Did you mean 'verl'"),
        (lambda env: splits(env, 1), "too few"),
        (lambda env: splits(env, held_out=10), "between 0 and 1"),
    ],
)
def test_mistakes_are_named(client, make, message):
    with pytest.raises(InvalidRequest, match=message):
        make(client.env("sums"))


def test_export_writes_both_kinds_of_file_and_replaces_none(address, tmp_path):
    train, test = tmp_path / "new" / "train.parquet", tmp_path / "test.jsonl"
    command = ("export", "sums", "--address", address, "--format", "verl", "--out", train, "--held-out", test)
    done = cli(*command)
    assert done.returncode == 0, done.stderr
    held_out = [json.loads(line) for line in test.read_text().splitlines()]
    assert len(datasets.Dataset.from_parquet(str(train), cache_dir=tmp_path)) + len(held_out) == 200
    assert held_out[0]["data_source"] == "sums"
    assert "train.parquet exists" in cli(*command).stderr
