import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envwire import InvalidRequest
from envwire.evaluation.responses import read_responses

CLEAN = [(3, 0, "007"), (3, 1, "1,000"), (12, 0, "2.50")]


def read(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(each.task, each.sample, each.steps[0].response) for each in read_responses(folder / name)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", '\ufefftask,response,note\r\n3,007,\r\n3,"1,000","a\r\nb"\r\n12,2.50,x'),
        ("a.CSV", "Task; Response;Seed\n3;007;\n;;\n\n 3;1,000;0\n12,0;2.50;\n"),
        ("a.csv", 'Answers, of Monday\n,,\n,TASK,RESPONSE\n,3.0,007\n,3.0,"1,000"\n,12.00,2.50\n'),
        ("a.csv", "sep=;\nresponse;task\n007;3\n1,000;3\n2.50;12\n"),
        ("a.csv", '"task", "response"\n3, "007"\n3, "1,000"\n12, 2.50\n'),
        ("a.txt", "task\tresponse\r3\t007\r3\t1,000\r12\t2.50\r"),
        (
            "a.jsonl",
            '\ufeff{"Task":"3","RESPONSE":"007"}\r\n\r\n{"task":3.0,"response":["1,000"],"seed":null}\r\n'
            '{"task":12,"response":2.50,"more":{"task":1}}',
        ),
        ("a.json", json.dumps([{"task": task, "response": text} for task, _, text in CLEAN], indent=1)),
    ],
)
def test_a_file_reads_as_the_clean_one(tmp_path, name, text):
    assert read(tmp_path, name, text) == CLEAN


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("a.csv", "task,response\n0,a\n\n1,1,000\n", "line 4 has 3 cells .* lacks its quotes"),
        ("a.csv", "task,response,note\n0,1,000\n1,a\n", "line 3 has 2 cells"),
        ("a.csv", 'Title\ntask,response\n0,"a\nb"\n1,"it is', "line 5 is cut short"),
        ("a.csv", "task;response\n1.000;a\n", "line 2 has the task '1.000'"),
        ("a.csv", "task,response\n2.5,a\n", "the task '2.5'"),
        ("a.csv", "task,response\n,a\n", "the task ''"),
        ("a.csv", "task,answer\n0,a\n", "no line names the columns `task` and `response`"),
        ("a.csv", "task,response,Response\n0,a,b\n", "two values for `response`"),
        ("a.csv", "task,response\n0,é\n".encode("cp1252"), "not text in UTF-8"),
        ("a.dat", "task,response\n0,a\n", r"must end in \.csv"),
        ("a.jsonl", '{"task": 0, "response": "a"}\n{"task": -1, "response": "a"}', "record 2 has the task '-1'"),
        ("a.jsonl", '{"task": 0, "response": "a"}\n{"task": 1, "resp', "cut short.* line 2"),
        ("a.jsonl", '{"task": true, "response": "a"}', "the task True"),
        ("a.jsonl", '{"task": 0, "response": null}', "has no `response`"),
        ("a.jsonl", '{"task": 0, "response": NaN}', "not a text"),
        ("a.json", '["a", "b"]', "record 1 is not an object"),
        ("a.csv", "task,response\n0,\n1,\n", "no responses"),
        ("a.jsonl", "", "no responses"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(tmp_path, name, text, named):
    with pytest.raises(InvalidRequest, match=named):
        read(tmp_path, name, text)


@settings(max_examples=40)
@given(st.lists(st.text(' ,;\t\n"\\[{0.é'), min_size=1, max_size=4).filter(any), st.sampled_from(",;\t"))
def test_any_response_comes_back_as_it_was_written(tmp_path_factory, responses, delimiter):
    folder, table = tmp_path_factory.mktemp("responses"), io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("task", "response"), *enumerate(responses)])
    lines = "\n".join(json.dumps({"task": task, "response": text}) for task, text in enumerate(responses))
    expected = [(task, 0, text) for task, text in enumerate(responses)]
    assert read(folder, "a.csv", table.getvalue()) == read(folder, "a.jsonl", lines) == expected
