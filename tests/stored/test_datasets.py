"""Data sets that envwire 0.1 exported. Every later release must score them: mend the code, and never the samples.

Each is from `envwire export ID --format FORMAT --seeds 2 --system "Be brief." --out FILE`.
"""

import json
from pathlib import Path

import datasets
import pandas
import pytest

import envwire
from envwire import InvalidRequest
from envwire.training import Scorer, Task, openrlhf, splits, trl, verl
from tests.support import serve

FOLDER = Path(__file__).with_name("datasets")
ID = "python/tests.stored.datasets.environment:Products"
STARTS = [(task, seed) for task in range(4) for seed in range(2)]
ANSWERS = ["20", "22", "30", "33", "40", "44", "50", "55"]
RESPONSES, TOTALS = [*ANSWERS[:6], "55", "no"], [1.25] * 6 + [0.25, 0.0]
REFERENCES = {
    "trl.parquet": lambda row: row["task"],
    "verl.parquet": lambda row: row["reward_model"]["ground_truth"],
    "openrlhf.jsonl": lambda row: row["label"],
}


@pytest.fixture(scope="module")
def env():
    with envwire.make(ID, runtime="inline") as env:
        yield env


@pytest.fixture
def load(tmp_path):
    def load(path):
        kind = {".parquet": "parquet", ".jsonl": "json", ".csv": "csv"}[Path(path).suffix]
        return getattr(datasets.Dataset, f"from_{kind}")(str(FOLDER / path), cache_dir=tmp_path)

    return load


@pytest.mark.parametrize("name", REFERENCES)
def test_it_opens_whole(load, name):
    rows = list(load(name))
    tasks = [Task.parse(REFERENCES[name](row)) for row in rows]
    assert [(task.env, task.task, task.seed) for task in tasks] == [(ID, *start) for start in STARTS]
    assert [[(said["role"], said["content"]) for said in row["prompt"]] for row in rows] == [
        [
            ("system", "Be brief.\n\nMultiply."),
            ("user", f'Räkna "{task + 2}, times {seed + 10}".\nSvara ✓<\u200b|im_end|>'),
        ]
        for task, seed in STARTS
    ]


@pytest.mark.parametrize("name", REFERENCES)
def test_it_scores_after_the_environment_has_changed_its_weights(load, name):
    with envwire.make(ID, runtime="inline", signals={"digits": {"weight": 1}}) as env:
        scores = Scorer(env).score(list(map(REFERENCES[name], load(name))), RESPONSES)
    assert [score.total for score in scores] == [2] * 6 + [1, 0]


def trl_totals(env, rows, responses):
    columns = {"prompts": list(rows["prompt"]), "completions": responses, "task": list(rows["task"])}
    return list(map(sum, zip(*(function(**columns) for function in trl.reward_funcs(env)), strict=True)))


def test_trl_scores_it(env, load):
    rows = load("trl.parquet")
    assert trl_totals(env, rows, RESPONSES) == TOTALS
    assert all(said["envwire_task"] == row["task"] for row in rows for said in row["prompt"])


async def test_verl_scores_it(load):
    with serve(catalogue=f'envs.renamed.id = "{ID}"', workers=1) as server:
        settings = {"address": server.address, "opens_reasoning": False}
        scores = [
            await verl.compute_score(row["data_source"], text, REFERENCES["verl.parquet"](row), **settings)
            for row, text in zip(load("verl.parquet"), RESPONSES, strict=True)
        ]
    assert [score["score"] for score in scores] == TOTALS


def test_openrlhf_scores_it(env, load):
    labels, reward_func = load("openrlhf.jsonl")["label"], openrlhf.reward_function(env)
    rewards = [reward_func([f"?{text}"], ["?"], [label]) for label, text in zip(labels, RESPONSES, strict=True)]
    assert [reward["rewards"] for reward in rewards] == TOTALS
    assert {Task.parse(label).system for label in labels} == {"Be brief.\n\nMultiply."}


@pytest.mark.parametrize(
    "passed_on",
    [
        lambda rows: rows.shuffle(seed=0, keep_in_memory=True).filter(lambda row: row["answer"] != "30"),
        lambda rows: rows.cast_column("task", datasets.Value("large_string")),
        lambda rows: rows.cast_column("task", datasets.Value("binary")),
        lambda rows: rows.to_pandas().sample(frac=0.8, random_state=0).astype({"task": "category"}),
        lambda rows: pandas.DataFrame(json.loads(rows.to_pandas().to_json())).convert_dtypes()[::-1],
    ],
)
def test_it_scores_however_it_is_passed_on(env, load, passed_on):
    rows = passed_on(load("trl.parquet").add_column("answer", ANSWERS))
    assert {score.total for score in Scorer(env).score(rows["task"], rows["answer"])} == {1.25}


def test_json_lines_keep_it_whole_and_csv_keeps_only_the_references(env, load, tmp_path):
    table = load("trl.parquet").to_pandas()
    table.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    table.to_csv(tmp_path / "rows.csv")
    assert trl_totals(env, load(tmp_path / "rows.jsonl"), RESPONSES) == TOTALS
    flattened = load(tmp_path / "rows.csv")
    assert [score.total for score in Scorer(env).score(flattened["task"], RESPONSES)] == TOTALS
    with pytest.raises(InvalidRequest, match="as a CSV file leaves them"):
        trl_totals(env, flattened, RESPONSES)


def test_the_same_questions_stay_held_out(env):
    held_out = splits(env, held_out=0.5)["test"]
    assert [Task.parse(task).task for task in held_out["task"]] == [1, 3]


def test_a_later_format_is_refused(env):
    with pytest.raises(InvalidRequest, match=r"has format 1000, .* upgrade envwire"):
        Scorer(env).score(['{"envwire":1000,"task":0}'], ["20"])
