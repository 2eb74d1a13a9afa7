import asyncio
import json

import numpy as np
import pytest

import envwire
from envwire import InvalidRequest, ToolCall, Unavailable
from envwire.agents import Reply
from envwire.agents.redaction import redacted
from envwire.evaluation.records import Settings, read_run, read_samples
from envwire.evaluation.rescoring import Saved, rescore
from envwire.evaluation.running import evaluate
from tests.environments import GOLD
from tests.support import sample


def inline(name, **options):
    return envwire.make(sample(name), runtime="inline", **options)


async def go(messages):
    return "go"


async def broken(messages):
    raise OSError("down")


def run(out, env=None, policy=go, tasks=3, options=None, **settings):
    with env or inline("Countdown") as env:
        return evaluate([env], policy, Settings(**{"model": "m"} | settings), out, tasks=tasks, options=options)[0]


def keys(out):
    return sorted((line["task"], line["sample"]) for line in map(json.loads, lines(out)))


def lines(out):
    return (out / "samples.jsonl").read_bytes().splitlines()


def test_a_sample_holds_the_whole_episode(tmp_path):
    async def policy(messages, tools):
        return Reply("look", tool_calls=[ToolCall("c1", "add", error="unreadable")], reasoning="hm", response_tokens=2)

    summary = run(tmp_path, inline("Echo"), policy, tasks=1, max_steps=2)
    [stored] = read_samples(tmp_path)
    assert [message["role"] for message in stored.messages] == ["system", "user", *["assistant", "tool", "user"] * 2]
    assert stored.messages[4]["content"][1]["image_url"]["url"].startswith("data:image/png")
    step = stored.steps[1]
    assert (step.message, step.reasoning, step.failed_calls, step.info["big"]) == (5, "hm", ("c1",), 9007199254740993)
    assert (step.signals[2].feedback, stored.ending, stored.tools[0].name) == ("Fine.", "max_steps", "add")
    assert (summary.reward, summary.signals, summary.response_tokens) == (3, {"correctness": 2, "format": 2}, 4)
    assert json.loads((tmp_path / "summary.json").read_text())[0]["reward"] == 3
    assert read_run(tmp_path).environments[0].fingerprint


@pytest.mark.parametrize("cut", [0, 1, 50])
def test_a_resume_runs_only_what_is_missing(tmp_path, cut):
    run(tmp_path, samples=2)
    kept = b"\n".join(lines(tmp_path)[:3]) + b"\n"
    (tmp_path / "samples.jsonl").write_bytes(kept[: len(kept) - cut])
    assert run(tmp_path, samples=2).scored == 6
    assert keys(tmp_path) == [(task, number) for task in range(3) for number in range(2)]
    assert lines(tmp_path)[:2] == kept.splitlines()[:2]
    assert run(tmp_path, policy=broken, samples=2).failed == 0


def test_failed_samples_are_tried_again_and_not_doubled(tmp_path):
    assert [run(tmp_path, policy=policy).failed for policy in (broken, broken, go)] == [3, 3, 0]
    assert keys(tmp_path) == [(0, 0), (1, 0), (2, 0)]


def test_a_sample_that_ran_out_of_time_is_not_quietly_replaced_by_a_luckier_one(tmp_path):
    async def rambling(messages):
        await asyncio.Event().wait()

    assert run(tmp_path, policy=rambling, tasks=1, timeout=0.01).failures == {"timeout: TimeoutError": 1}
    run(tmp_path, policy=broken, tasks=1)
    summary = run(tmp_path, tasks=2)
    assert (summary.failed, summary.success.value, summary.success_at_worst) == (0, 1, 0.5)
    assert rescored(tmp_path, inline("Countdown"), tmp_path / "again") == summary


def test_the_time_limit_may_change_only_while_it_has_shaped_no_score(tmp_path):
    run(tmp_path, timeout=500)
    run(tmp_path, timeout=600)
    stored = tmp_path / "samples.jsonl"
    stored.write_bytes(stored.read_bytes().replace(b'"terminated"', b'"timeout"'))
    with pytest.raises(InvalidRequest, match="timeout was 600"):
        run(tmp_path, timeout=700)


def test_values_that_json_lacks_lose_no_run(tmp_path):
    async def policy(messages):
        odd = 'Observation(messages=[{"role": "user", "content": "\\ud800"}]), info={"a": "\\ud800"}'
        return Reply(f"TimeStep({odd})", response_tokens=np.int64(2))

    summary = run(tmp_path, inline("Evaluates"), policy, tasks=1, max_steps=2)
    assert (summary.scored, summary.response_tokens) == (1, 4)
    assert next(read_samples(tmp_path)).steps[0].info == {"a": "\ufffd"}
    assert rescored(tmp_path, inline("Evaluates"), tmp_path / "again") == summary


def test_a_run_where_everything_fails_stops_but_never_for_good(tmp_path):
    with pytest.raises(Unavailable, match=r"100 failures in a row.*down"):
        run(tmp_path, inline("Quiz"), broken, tasks=150)
    assert run(tmp_path, inline("Quiz"), broken, tasks=150).failed == 150


def test_settings_may_change_until_a_sample_is_scored(tmp_path):
    run(tmp_path, policy=broken, model="misspelt", samples=2)
    assert run(tmp_path, tasks=2).scored == len(lines(tmp_path)) == 2
    assert read_run(tmp_path).settings.model == "m"


def test_a_run_can_grow(tmp_path):
    run(tmp_path)
    assert run(tmp_path, tasks=4, samples=2).scored == len(set(keys(tmp_path))) == 8


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "other"}, "model was m and is now other"),
        ({"sampling": {"temperature": 0.5}}, "sampling temperature was not set and is now 0.5"),
        ({"tasks": 2}, "tasks was 3 and is now 2"),
        ({"env": ("Countdown", {"start": 4})}, "Countdown fingerprint was"),
        ({"env": ("Quiz", {})}, "environments was .*Countdown'] and is now .*Quiz']. Repeat"),
    ],
)
def test_a_resume_of_another_run_is_refused_and_changes_nothing(tmp_path, change, named):
    run(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    name, options = change.get("env", ("Countdown", {}))
    with pytest.raises(InvalidRequest, match=named):
        run(tmp_path, **change | {"env": inline(name, **options)})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_second_run_on_a_folder_in_use_is_refused(tmp_path):
    def intrude(messages):
        with pytest.raises(InvalidRequest, match="another run is writing"):
            run(tmp_path, tasks=1)
        return "go"

    assert run(tmp_path, policy=intrude, tasks=1).scored == len(lines(tmp_path)) == 1


def test_damage_and_foreign_files_are_named_and_left_alone(tmp_path):
    run(tmp_path)
    damaged = b"\n".join([lines(tmp_path)[0], b"{oops", lines(tmp_path)[2], b""])
    (tmp_path / "samples.jsonl").write_bytes(damaged)
    with pytest.raises(InvalidRequest, match=r"line 2 of .* is damaged"):
        run(tmp_path)
    (tmp_path / "run.json").write_text('{"format": 2}')
    with pytest.raises(InvalidRequest, match="has format 2"):
        run(tmp_path)
    (tmp_path / "run.json").unlink()
    with pytest.raises(InvalidRequest, match=r"no run\.json"):
        run(tmp_path)
    assert (tmp_path / "samples.jsonl").read_bytes() == damaged


def test_credentials_are_not_stored(tmp_path):
    options = {"api_key": "S3", "judge": {"hf_token": "S3"}, "servers": ["https://me:S3@host/a?key=S3"], "size": 2}
    run(tmp_path, options=options, base_url="http://me:S3@host/v1", sampling={"headers": {"x": "S3"}})
    assert "S3" not in (tmp_path / "run.json").read_text()
    harmless = {"max_tokens": 5, "answer_key": "a", "page": "http://host/a@b"}
    assert redacted(harmless) == harmless


def rescored(source, env, out):
    with env:
        return rescore(Saved.read(source), [env], out)[0]


def test_rescoring_plays_back_turns_and_tool_calls(tmp_path):
    async def policy(messages):
        return Reply('so <tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>', response_tokens=2)

    for number, limit in enumerate([{"max_steps": 3}, {"max_tokens": 4}]):
        old, new = tmp_path / f"old{number}", tmp_path / f"new{number}"
        assert run(old, inline("Echo"), policy, **limit) == rescored(old, inline("Echo"), new)
        assert sorted(lines(new)) == sorted(lines(old))


def test_responses_to_other_words_are_not_graded(tmp_path):
    run(tmp_path / "old")
    summary = rescored(tmp_path / "old", inline("Countdown", start=2), tmp_path / "new")
    assert (summary.reward, summary.failures) == (None, {"policy: Diverged": 3})


def test_rescoring_follows_the_new_rules_and_keeps_old_failures(tmp_path):
    run(tmp_path / "old", policy=lambda messages: "raise" if messages[0]["content"] == "5 left" else "go")
    for _ in range(2):
        summary = rescored(tmp_path / "old", inline("Countdown", max_steps=3), tmp_path / "new")
        assert (summary.reward, summary.failed, summary.endings) == (0.5, 1, {"terminated": 1, "truncated": 1})


def test_rescoring_never_replaces_its_source(tmp_path):
    run(tmp_path, policy=broken)
    with pytest.raises(InvalidRequest, match="another --out"):
        rescored(tmp_path, inline("Countdown"), tmp_path)
    assert len(lines(tmp_path)) == 3


def test_responses_that_do_not_finish_their_game_are_unsolved_and_stay_in_the_score(tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"task": n, "response": ["go"] * 3}) for n in (0, 1)))
    summary = rescored(tmp_path / "a.jsonl", inline("Countdown"), tmp_path / "out")
    assert (summary.success.value, summary.endings) == (0.5, {"terminated": 1, "max_steps": 1})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", f"Task; Response;Seed\n4;{GOLD};\n;;\n 4;no, never;1\n7;;\n"),
        ("a.tsv", f"task\tresponse\n4\t{GOLD}\n4\tno\n7\tno\n"),
        ("a.json", json.dumps([{"task": t, "response": r} for t, r in [(4, GOLD), (4, "no"), (7, "")]], indent=1)),
        ("a.csv", f'\ufefftask,response,note\r\n4,{GOLD},\r\n4,"no,\nnever",\r\n7,007,x\r\n'),
        ("a.jsonl", f'{{"task":4,"response":"{GOLD}"}}\n\n{{"task":4,"response":["no"]}}\n{{"task":7,"response":""}}'),
    ],
)
def test_a_file_of_responses_is_graded(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    summary = rescored(tmp_path / name, inline("Quiz"), tmp_path / "out")
    assert (summary.tasks, summary.scored, summary.missing, summary.success.value) == (2, 3, 0, 0.25)
    (tmp_path / name).write_text(text.replace(GOLD, "changed"))
    with pytest.raises(InvalidRequest, match="holds another run"):
        rescored(tmp_path / name, inline("Quiz"), tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("a.csv", "task,response\n0,a\n1,b,c\n", "row 2 .* more cells"),
        ("a.csv", "task,answer\n0,a\n", "row 1 .* `response`"),
        ("a.jsonl", '{"task": 0, "response": "a"}\n{"task": -1, "response": "a"}', "row 2 .*task"),
        ("a.csv", "task,response,response\n0,a,b\n", "`response` once"),
        ("a.jsonl", "", "no responses"),
    ],
)
def test_a_bad_file_of_responses_is_refused(tmp_path, name, text, named):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidRequest, match=named):
        Saved.read(tmp_path / name)
