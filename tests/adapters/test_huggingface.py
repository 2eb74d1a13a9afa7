import csv
import gzip
import json
import os
import re
import socket
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import InvalidRequest, RewardType
from envwire_adapters.huggingface import find

MARKER = "ZQ-7741"
ROWS = [("Agent, by number?", "007"), ("Metres in a km?", "1,000"), ("Sodium?", "NA"), ("Où?\nDis-le.", "1.10")]
RECORDS = [{"question": question, "answer": answer} for question, answer in ROWS]
CSV = 'question,answer\n"Agent, by number?",007\nMetres in a km?,"1,000"\nSodium?,NA\n"Où?\nDis-le.",1.10\n'
COLOURS = ["red", "green", "blue"]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """Each test works in its own folder, and fails if it looks up a host."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"looked up {host}"))


def write(name, content):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def make(name, content=None, **options):
    if content is not None:
        write(name, content)
    return envwire.make(f"huggingface/{name}", runtime="inline", **options)


def tasks(name, content=None, **options):
    """The prompt and the gold of each task."""
    with make(name, content, instruction="", **options) as env:
        states = [env.reset(task) for task in range(env.spec.num_tasks)]
        return [(state.observation.text, env.reveal(state)["answer"]) for state in states]


def loaded(name, **options):
    environment = find(name)(**options)
    environment.setup()
    return environment


def test_an_episode_is_one_graded_step():
    with make("a.jsonl", jsonl({"problem": "2+2?", "answer": "Add.\n#### 4"}), format_weight=0.25) as env:
        state = env.reset()
        assert state.observation.text.startswith("2+2?\n\n")
        assert "<answer>" in state.observation.text
        right, unmarked, wrong = (env.step(state, text) for text in ("<answer>4</answer>", "4", "#### 5"))
    assert [result.rewards.total for result in (right, unmarked, wrong)] == [1.25, 1, 0.25]
    assert [result.success for result in (right, unmarked, wrong)] == [True, True, False]
    assert (wrong.terminated, wrong.truncated) == (True, False)
    assert right.rewards.by_name("correctness").reward_type is RewardType.OUTCOME


def test_options_reach_the_grader():
    with make("a.csv", "question,answer\nq,1\n", strict=True, grading_budget=0.2, instruction="Box it.") as env:
        state = env.reset()
        assert state.observation.text == "q\n\nBox it."
        assert not env.step(state, "1").success
        stalled = env.step(state, r"\boxed{9^{9^{9^{9}}}}")
    assert (stalled.rewards.total, stalled.info) == (0, {"grading_timeout": True})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", "My quiz, part 2\n\n" + CSV.replace("question,answer", " Question , ANSWER ") + ",\n\n"),
        ("a.csv", CSV.replace("Sodium?,NA", "\nquestion,answer\nSodium?, NA ,,")),
        ("a.tsv", 'prompt\tanswer\nAgent, by number?\t007\nMetres in a km?\t1,000\nSodium?\tNA\n"Où?\nDis-le."\t1.10'),
        ("a.jsonl", jsonl(*RECORDS).replace('"1.10"', "1.10")),
        ("a.jsonl", "\ufeff" + jsonl(*RECORDS).replace("\n", "\r\n\r\n").replace("answer", "Answer", 1)),
        ("a.jsonl.gz", gzip.compress(jsonl(*RECORDS).encode(), mtime=0)),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"version": 1, "data": RECORDS})),
        ("a.json", jsonl(*RECORDS)),
        ("a.json", json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]})),
        ("a.json", json.dumps({key: dict(enumerate(record[key] for record in RECORDS)) for key in RECORDS[0]})),
        ("a.csv", CSV.replace(',"1,000"', ', "1,000"').replace("question,answer", "Questions, Expected answer")),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_every_way_to_save_a_table_gives_its_golds_as_written(name, content):
    assert tasks(name, content) == ROWS
    assert loaded(name).identity() == loaded(write("clean.csv", CSV)).identity()


def test_semicolons_give_the_same_once_the_decimal_mark_is_known():
    content = 'sep=;\nProblem;Target\nAgent, by number?;007\nMetres in a km?;1,000\nSodium?;NA\n"Où?\nDis-le.";1.10'
    assert tasks("a.csv", content, decimal_mark=".") == ROWS
    assert tasks("a.csv", content.replace("Metres in a km?;1,000", "")) == [ROWS[0], *ROWS[2:]]


def test_words_that_other_readers_convert_stay_answers():
    golds = ["None", "1e3", "TRUE", "null", "(3)", "2-", "(12,500)", "`#N/A`", "5/5/2020", "13/1/2020"]
    with make("a.csv", "question,answer\n" + "".join(f'q,"{gold}"\n' for gold in golds)) as env:
        assert [env.reveal(env.reset(task))["answer"] for task in range(len(golds))] == golds
        assert [env.score(task, text).total for task, text in [(0, "none"), (1, "1000"), (7, "#N/A")]] == [1, 1, 1]


def test_a_date_may_have_the_form_that_its_question_asks_for():
    assert tasks("a.csv", "question,answer\nIn MM/DD/YYYY?,05/01/2020\n") == [("In MM/DD/YYYY?", "05/01/2020")]


def test_a_text_file_needs_no_arrow():
    program = "import sys, envwire; envwire.make('huggingface/a.csv', runtime='inline'); print(*sys.modules)"
    write("a.csv", CSV)
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pyarrow", "datasets", "sympy"} & {*imported}


def test_json_values_keep_their_spelling():
    golds = ["9007199254740993", "0.10", "1e5", "true", '"2020-01-05"', '["x"]']
    lines = "".join(f'{{"question": "q", "answer": {gold}}}\n' for gold in golds)
    assert [gold for _, gold in tasks("a.jsonl", lines)] == [gold.strip('["]') for gold in golds]


@pytest.mark.parametrize(
    ("values", "golds"),
    [(pyarrow.array([0.1, 18], pyarrow.float32()), ["0.1", "18"]), ([2**53 + 1], ["9007199254740993"])],
)
def test_parquet_numbers_are_exact(values, golds):
    pyarrow.parquet.write_table(pyarrow.table({"question": ["q"] * len(golds), "answer": values}), "a.parquet")
    assert [gold for _, gold in tasks("a.parquet")] == golds


def test_encoding_and_decimal_mark_are_options():
    content = "question;answer\nOù?;1.234,5\nq;1.000\nq;1\u00a0000,5\n".encode("cp1252")
    assert tasks("a.csv", content, encoding="cp1252", decimal_mark=",") == [
        ("Où?", "1234.5"),
        ("q", "1000"),
        ("q", "1000.5"),
    ]


def test_columns_are_preferred_in_order_or_named():
    row = {"Text": "Read.", "problem": "Why?", "solution": r"So $\boxed{\frac{1}{2}}$.", "answer": "3", "x": {"y": 4}}
    assert tasks("a.jsonl", jsonl(row)) == [("Why?", "3")]
    assert tasks("a.jsonl", answer_column="solution") == [("Why?", r"\frac{1}{2}")]
    assert tasks("a.jsonl", question_column=["text", "problem"], answer_column="x.y") == [("Read.\n\nWhy?", "4")]


def test_a_worked_solution_may_end_in_a_statement():
    golds = ["Add 2 and 3. The answer is: 5.", "The answer is blowing in the wind"]
    rows = [{"question": "q", "solution": gold} for gold in golds]
    assert [gold for _, gold in tasks("a.jsonl", jsonl(*rows))] == ["5", golds[1]]


def test_choices_need_not_start_in_the_first_record():
    rows = [{"question": "q", "answer": "1"}, {"question": "Grass?", "choices": COLOURS[:2], "answer": "green"}]
    assert tasks("a.jsonl", jsonl(*rows, rows[0])) == [("q", "1"), ("Grass?\n\nA. red\nB. green", "B"), ("q", "1")]


def test_chat_messages_are_shown_up_to_the_last_question():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Code?"}]
    row = {"prompt": [*messages, {"role": "assistant", "content": MARKER}], "reward_model": {"ground_truth": MARKER}}
    with make("a.jsonl", jsonl(row), instruction="") as env:
        state = env.reset()
        assert (state.observation.text, state.observation.messages) == ("Code?", messages)
        assert env.step(state, MARKER).success


@pytest.mark.parametrize(("answer_format", "verdicts"), [("any", [True, False]), ("all", [False, True])])
def test_a_list_of_answers_is_read_as_told(answer_format, verdicts):
    with make("a.jsonl", jsonl({"question": "q", "answer": [4, 9]}), answer_format=answer_format) as env:
        assert [env.score(0, text).total == 1 for text in ("#### 9", "#### 9, 4")] == verdicts


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ({"choices": COLOURS, "answer": "B"}, {}),
        ({"choices": COLOURS, "answer": "Green"}, {}),
        ({"choices": COLOURS, "answer": "B. green"}, {}),
        ({"choices": COLOURS, "answer": 1}, {"answer_format": "index0"}),
        ({"choices": COLOURS, "answer": 2}, {"answer_format": "index1"}),
        ({"choices": json.dumps(COLOURS), "answer": "(b)"}, {}),
        ({"choices": repr(COLOURS), "answer": "green"}, {}),
        ({"choices": {"text": COLOURS, "label": ["1", "2", "3"]}, "answerKey": "2"}, {}),
        ({"options": dict(zip("ABC", COLOURS, strict=True)), "answer": "B"}, {}),
        ({"options": ["A)red", "B)green", "C)blue"], "answer": "B"}, {}),
        ({"A": "red", "B": "green", "C": "blue", "D": "", "answer": "B"}, {}),
        ({"Option 1": "red", "Option 2": "green", "Option 3": "blue", "answer": "B"}, {}),
        ({"x": "red", "y": "green", "z": "blue", "answer": "B"}, {"choices_column": ["x", "y", "z"]}),
    ],
)
def test_choices_are_lettered_and_answered_by_letter_or_text(cells, options):
    assert tasks("a.jsonl", jsonl({"question": "Grass?", **cells}), **options) == [
        ("Grass?\n\nA. red\nB. green\nC. blue", "B")
    ]
    with make("a.jsonl", **options) as env:
        assert [env.score(0, text).total for text in ("B", "green", "A", "B. red")] == [1, 1, 0, 0]


@pytest.mark.parametrize(("indices", "letters"), [([1, 0], ["B", "A"]), ([1, 3], ["A", "C"])])
def test_the_whole_column_tells_where_indices_start(indices, letters):
    rows = [{"question": "q", "choices": COLOURS, "answer": index} for index in indices]
    assert [gold for _, gold in tasks("a.jsonl", jsonl(*rows))] == letters


GOOD = {"question": "q", "answer": MARKER}


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("gone.jsonl", None, {}, "there is no file .*gone.jsonl"),
        ("data/gone.csv", None, {}, "there is no file"),
        ("/no/such/folder", None, {}, "there is no file /no/such/folder"),
        ("a.xlsx", MARKER, {}, "save it as one of"),
        ("a.parquet", MARKER, {}, "cannot read a.parquet"),
        ("a.csv", "", {}, "empty"),
        ("a.csv", "question,answer\n", {}, "empty"),
        ("a.csv", f"What is the code?,{MARKER}\n", {}, "no header"),
        ("a.csv", "code,ZQ7741\n", {}, "no header"),
        ("a.csv", "question,answer\nq,7741\nTotal,7741\n", {}, "total"),
        ("a.csv", f"question,code\nq,{MARKER}\n", {}, "set answer_column to one of 'question', 'code'"),
        ("a.csv", f"question,answer,answer\nq,{MARKER},1\n", {}, "same name"),
        ("a.csv", f"question,answer\nq,{MARKER},000\n", {}, "line 2: more cells"),
        ("a.csv", f'question,answer\n"q,{MARKER}\nr,1\n', {}, "line 2: a quote"),
        ("a.csv", f'Quiz\nquestion,answer\n"q\nq",{MARKER}\nr,\n', {}, r"line 5 \(task 1\): the answer .* is empty"),
        ("a.csv", "question;answer\nq;7741,5\n", {}, "line 2: .* decimal comma"),
        ("a.csv", "question;answer\nq;7,741\n", {}, "line 2: .* decimal comma"),
        ("a.csv", "question;answer\nq;7.741\n", {}, "line 2: .* decimal comma"),
        ("a.csv", 'question,answer\nq,"7741,5"\n', {}, "line 2: .* decimal comma"),
        ("a.tsv", "question\tanswer\nq\t1 774,1\n", {}, "line 2: .* decimal comma"),
        ("a.csv", "question,answer\nq,1\nq,#DIV/0!\n", {}, "line 3: .* spreadsheet's error"),
        ("a.csv", "question,answer\nq,05/01/7741\n", {}, "line 2: .* two ways"),
        ("a.csv", "question,answer\nq,(7741)\n", {}, "line 2: .* negative amount"),
        ("a.csv", "question,answer\nq,7741-\n", {}, "line 2: .* negative amount"),
        ("a.csv", f"question,answer\né,{MARKER}\n".encode("cp1252"), {}, "not UTF-8"),
        ("a.csv", f"question,answer\nq,{MARKER}\n".encode("utf-16"), {}, "not UTF-8"),
        ("a.csv", CSV, {"encoding": "morse"}, "no encoding 'morse'"),
        ("a.csv", CSV, {"split": "test"}, "leave them out"),
        ("a.csv", CSV, {"grading_budget": 0}, "grading_budget"),
        ("a.csv", CSV, {"answer_format": "roman"}, "answer_format must be 'letter'"),
        ("a.csv", CSV, {"strict": "no"}, "'strict' must be of type bool"),
        ("a.csv", CSV, {"question_column": "answer"}, "part of the question"),
        ("a.jsonl", jsonl(GOOD), {"answer_column": "gold"}, "no answer column named 'gold'"),
        ("a.jsonl", jsonl(GOOD) + jsonl(GOOD)[:-2], {}, "line 2, column .*: invalid JSON"),
        ("a.jsonl", jsonl(GOOD, MARKER), {}, "line 2: each record"),
        ("a.jsonl", jsonl(GOOD, GOOD | {"question": " "}), {}, "line 2 .* the question .* is empty"),
        ("a.jsonl", jsonl(GOOD | {"answer": f"{MARKER}\n#### "}), {}, "the answer .* is empty"),
        ("a.jsonl", jsonl(GOOD | {"answer": float("nan")}), {}, "the answer .* is empty"),
        ("a.jsonl", jsonl(GOOD | {"answer": {"value": MARKER}}), {}, "name a field"),
        ("a.jsonl", jsonl(GOOD | {"answer": [MARKER, "x"]}), {}, "'any' .* 'all'"),
        ("a.jsonl", jsonl(GOOD | {"choices": COLOURS}), {}, "task 0: the answer names none"),
        ("a.jsonl", jsonl(GOOD | {"choices": "['a' 'b']"}), {}, "must be a list"),
        ("a.jsonl", jsonl(GOOD | {"choices": COLOURS, "answer": 1}), {}, "ambiguous.* 'index0' or 'index1'"),
        ("a.jsonl", jsonl(GOOD | {"choices": [3, 0, 5], "answer": 0}), {}, "ambiguous.* 'text' or 'index0'"),
        ("a.jsonl", jsonl(GOOD | {"choices": ["B", "A"], "answer": "A"}), {}, "ambiguous.* 'letter' or 'text'"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_is_named_without_its_gold(name, content, options, message):
    with pytest.raises(InvalidRequest, match=message) as refusal:
        make(name, content, **options)
    assert not re.search("ZQ|7741", str(refusal.value))


def test_identity_follows_content_and_behaviour():
    original = loaded(write("a.csv", "question,answer\nq,1\n")).identity()
    changes = [{"strict": True}, {"instruction": ""}, {"format_weight": 1}, {"grading_budget": 2}]
    assert all(loaded("a.csv", **options).identity() != original for options in changes)
    assert loaded(os.path.abspath("a.csv"), answer_column="answer").identity() == original
    assert loaded(write("a.csv", "question,answer\nq,2\n")).identity() != original


@pytest.mark.parametrize("source", ["set/test.csv", "set"])
def test_a_file_that_changes_unnoticeably_is_read_again(source):
    for gold in ("007", "008"):
        os.utime(write("set/test.csv", f"question,answer\nq,{gold}\n"), (1e9, 1e9))
        assert tasks(source) == [("q", gold)]


def test_a_data_set_has_configs_and_splits():
    write("set/main/train.jsonl", jsonl(GOOD))
    write("set/main/test-1.jsonl", jsonl(*RECORDS[:2]))
    write("set/main/test-2.jsonl", jsonl(*RECORDS[2:]))
    write("set/other/test.jsonl", jsonl(GOOD))
    configs = "".join(f"- config_name: {name}\n  data_dir: {name}\n" for name in ("main", "other"))
    write("set/README.md", f"---\nconfigs:\n{configs}---\n")
    assert tasks("set", config="main", split="test") == ROWS
    assert tasks("set", config="other") == [("q", MARKER)]
    for options, message in [({}, "'main', 'other'"), ({"config": "main"}, "set split to one of 'train', 'test'")]:
        with pytest.raises(InvalidRequest, match=message):
            make("set", **options)


def test_class_labels_are_their_names():
    import datasets

    data = datasets.Dataset.from_dict({"question": ["q"], "choices": [COLOURS], "answer": [1]})
    data = data.cast_column("answer", datasets.ClassLabel(names=list("ABC")))
    data.to_parquet("a.parquet")
    data.save_to_disk("saved")
    assert tasks("a.parquet") == tasks("saved") == [("q\n\nA. red\nB. green\nC. blue", "B")]


CELLS = st.text(st.sampled_from('ab01 ,;\t|"\né.'), min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_table_comes_back_and_its_references_are_right(rows, delimiter):
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("question", "answer"), *rows])
    assert tasks("a.csv", decimal_mark=".") == rows
    environment = loaded("a.csv", decimal_mark=".")
    with make("a.csv", decimal_mark=".") as env:
        assert all(env.score(task, *environment.reference(task, 0)).total == 1 for task in range(len(rows)))
