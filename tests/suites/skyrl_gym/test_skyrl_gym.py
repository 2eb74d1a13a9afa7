import json

import pyarrow
import pyarrow.parquet
import pytest
import skyrl_gym

import envwire
from envwire import InvalidRequest
from envwire.testing import assert_passes
from tests.oracle import Turn, assert_same_as_library

NAMES = ["aime", "gsm8k", "gsm8k_multi_turn"]
REPLIES = [form.format(number) for form in ("#### {}", "Answer: {}", r"\boxed{{{}}}") for number in (1000, 1001, 1002)]


def rows_for(name):
    return [
        {
            "prompt": [{"role": "system", "content": "Be brief."}] * (n % 2)
            + [{"role": "user", "content": f"What is 999 + {n + 1}?"}],
            "env_class": name,
            "reward_model" if name == "aime" else "reward_spec": {"method": "rule", "ground_truth": str(1000 + n)},
            "extra_info": {"max_turns": 2 + n},
        }
        for n in range(3)
    ]


def as_parquet(folder, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "tasks.parquet")
    return str(folder / "tasks.parquet")


def as_lines(folder, rows):
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return str(folder / "tasks.jsonl")


def new_messages(observation):
    messages = observation.messages
    spoken = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    return messages[spoken[-1] + 1 :] if spoken else messages


@pytest.mark.parametrize("name", NAMES)
def test_it_is_the_librarys(name, tmp_path):
    rows = rows_for(name)

    def directly(task, seed):
        env = skyrl_gym.make(name, extras=rows[task])
        action = yield Turn(env.init(rows[task]["prompt"])[0])
        while True:
            result = env.step(action)
            action = yield Turn(result["observations"], result["reward"], result["done"])

    with envwire.make(f"skyrl_gym/{name}", data=as_parquet(tmp_path, rows)) as env:
        transcripts = assert_same_as_library(env, directly, REPLIES, observed=new_messages)
    assert len({turn.reward for transcript in transcripts for turn in transcript.turns[1:]}) >= 2


@pytest.mark.parametrize("name", NAMES)
def test_it_passes_the_checks(name, tmp_path):
    report = assert_passes(f"skyrl_gym/{name}", check_timeout=120, data=as_lines(tmp_path, rows_for(name)))
    assert report["reference answer"].status == report["no ground truth"].status == "pass"


@pytest.mark.parametrize("write", [as_parquet, as_lines])
def test_a_gold_that_is_a_number_can_be_matched(write, tmp_path):
    row = {"prompt": [{"role": "user", "content": "6 x 7?"}], "reward_spec": {"ground_truth": 42}}
    with envwire.make("skyrl_gym/gsm8k_multi_turn", runtime="inline", data=write(tmp_path, [row])) as env:
        near, right = (env.step(env.reset(), reply) for reply in ("#### 41", "#### 42"))
        assert env.spec.max_steps == 5
    assert (near.rewards.total, near.success, right.success) == (0.04, None, True)


def test_only_its_own_rows_are_tasks(tmp_path):
    data = as_lines(tmp_path, rows_for("aime") + rows_for("gsm8k_multi_turn")[:2])
    with envwire.make("skyrl_gym/gsm8k_multi_turn", runtime="inline", data=data, max_turns=9) as env:
        assert (env.spec.num_tasks, env.spec.max_steps) == (2, 9)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("gsm8k", rows_for("aime"), "no row whose env_class is 'gsm8k'"),
        ("gsm8k", [{"prompt": "6 x 7?", "reward_spec": {"ground_truth": "42"}}], "line 1 needs `prompt`, a list"),
        ("aime", [{"prompt": [{"role": "user", "content": "?"}]}], "`reward_model` with a ground_truth"),
        ("gsm8", [], "Did you mean 'gsm8k'"),
        ("lcb", [], "use the `code` adapter"),
        ("text2sql", [], "SQL"),
    ],
)
def test_a_refusal_says_why(name, rows, message, tmp_path):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(f"skyrl_gym/{name}", runtime="inline", data=as_lines(tmp_path, rows))
