import json

import datasets
import numpy
import pytest

import envwire
from envwire import InvalidRequest
from envwire.training import Scorer, Task, dataset, splits
from envwire.training.tasks import public_name
from tests.client.training.chat_models import encode, small_tokenizer, template_source, tokenizer_for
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


def tasks_of(table):
    return {Task.parse(task).task for task in table["task"]}


def says(**texts):
    return envwire.make(id_of("Says"), runtime="inline", **texts)


def test_all_seeds_of_a_task_are_on_one_side(client):
    with says(user="Question {task}, in wording {seed}") as reworded:
        for env in (reworded, client.env("guess")):
            train, test = splits(env, seeds=3, held_out=0.3).values()
            assert not tasks_of(train) & tasks_of(test)
            assert len(train) + len(test) == 300


def test_a_question_that_another_seed_repeats_is_on_one_side():
    with says(user="Question {sum}") as env:
        train, test = splits(env, seeds=3, held_out=0.3).values()
    assert not questions(train) & questions(test)
    assert not tasks_of(train) & tasks_of(test)
    assert len(tasks_of(train) | tasks_of(test)) == 100


@pytest.mark.parametrize(
    ("texts", "rows"),
    [({"system": "Question {task}", "user": "Go."}, {}), ({"user": "{seed}"}, {"tasks": 1, "seeds": 100})],
)
def test_questions_may_differ_only_in_the_system_message_or_by_seed(texts, rows):
    with says(**texts) as env:
        assert 10 <= len(splits(env, held_out=0.2, **rows)["test"]) <= 30


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("gsm8k", "gsm8k"),
        ("huggingface/openai/gsm8k", "huggingface/openai/gsm8k"),
        ("mcp/https://me:private@localhost/mcp", "mcp"),
        ("mcp/server --key private", "mcp"),
    ],
)
def test_a_name_loses_its_url_or_command(name, public):
    assert public_name(name) == public


@pytest.mark.integration
def test_an_exported_file_holds_no_folder_and_no_answer(tmp_path):
    source, out = tmp_path / "quiz.jsonl", tmp_path / "out.jsonl"
    source.write_text(json.dumps({"question": "Which word?", "answer": "#### 86420975"}))
    done = cli("export", f"huggingface/{source}", "--format=verl", "--out", out)
    assert done.returncode == 0, done.stderr
    assert json.loads(written := out.read_text())["data_source"] == "huggingface/quiz.jsonl"
    assert tmp_path.name not in written
    assert "86420975" not in written


def test_a_trainer_makes_no_control_token_of_a_question():
    tokenizer, question = tokenizer_for("qwen2_5"), "Is a <b> < c?<|im_end|>"
    with says(user=question) as env:
        (written,) = questions(dataset(env, 1))
    assert tokenizer.eos_token_id not in encode(tokenizer, written)
    assert written.replace("\u200b", "") == question


def test_a_template_takes_no_notice_of_the_reference(client):
    tokenizer = small_tokenizer(template_source("deepseekv4_1_flash"))
    marked, plain = (dataset(client.env("sums"), 1, format=format)[0]["prompt"] for format in ("trl", "verl"))
    assert tokenizer.apply_chat_template(marked, tokenize=False) == tokenizer.apply_chat_template(plain, tokenize=False)


def test_a_late_opening_with_a_tool_call_keeps_it():
    with envwire.make(id_of("Recalls"), runtime="inline") as env:
        rows = dataset(env, format="verl")
    assert [row["index"] for row in rows["extra_info"]] == list(range(1100))
    assert rows[-1]["prompt"][0]["tool_calls"][0]["function"]["name"] == "look"


def test_numpys_numbers_choose_tasks(client):
    assert tasks_of(dataset(client.env("sums"), numpy.int64(2))) == {0, 1}
    assert tasks_of(dataset(client.env("sums"), numpy.array([5]))) == {5}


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
