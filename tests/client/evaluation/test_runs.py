import asyncio
import json
import threading

import numpy as np
import pytest

import envwire
from envwire import InvalidRequest, ToolCall, Unavailable
from envwire.agents import PolicyUnusable, Reply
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
    kept, earlier = b"\n".join(lines(tmp_path)[:3]) + b"\n", list(read_samples(tmp_path))
    (tmp_path / "samples.jsonl").write_bytes(kept[: len(kept) - cut])
    assert run(tmp_path, samples=2).scored == 6
    assert keys(tmp_path) == [(task, number) for task in range(3) for number in range(2)]
    assert list(read_samples(tmp_path))[:2] == earlier[:2]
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


def test_an_interrupted_resume_forgets_no_failure(tmp_path):
    async def rambling(messages):
        await asyncio.Event().wait()

    run(tmp_path, policy=rambling, tasks=1, timeout=0.01)
    with pytest.raises(PolicyUnusable):
        run(tmp_path, policy=lambda messages: None, tasks=1)
    assert [each.failure.source for each in read_samples(tmp_path)] == ["timeout"]
    assert run(tmp_path, tasks=1).success_at_worst == 0


def test_a_truncated_episode_is_unsolved(tmp_path):
    summary = run(tmp_path, inline("Countdown", max_steps=3), samples=2)
    assert summary.success.value == summary.pass_at[2] == 1 / 3
    assert summary.unfinished == summary.endings["truncated"] == 4


def test_an_environment_without_verdicts_has_no_success_rate(tmp_path):
    summary = run(tmp_path, inline("Walk"), max_steps=2)
    assert (summary.scored, summary.success, summary.pass_at, summary.unfinished) == (3, None, {}, 0)


def test_environments_are_played_together(tmp_path):
    together = threading.Barrier(2, timeout=100)
    with inline("Quiz") as quiz, inline("Echo") as echo:
        settings = Settings("m", max_steps=1)
        summaries = evaluate([quiz, echo], lambda messages: str(together.wait()), settings, tmp_path, tasks=1)
    assert [summary.scored for summary in summaries] == [1, 1]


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
        ({"base_url": "http://elsewhere/v1"}, "base_url was .* add --same-model"),
        ({"tasks": 2}, "tasks was 3 and is now 2. Repeat"),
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
    (tmp_path / "samples.jsonl").write_bytes(b"\n".join(lines(tmp_path)).replace(b"Countdown", b"Other", 1))
    with pytest.raises(InvalidRequest, match=r"line 1 of .* is from another run"):
        run(tmp_path)
    damaged = b"\n".join([lines(tmp_path)[1], b"{oops", lines(tmp_path)[2], b""])
    (tmp_path / "samples.jsonl").write_bytes(damaged)
    with pytest.raises(InvalidRequest, match=r"line 2 of .* is damaged"):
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

    for number, limit in enumerate([{"max_steps": 3}, {"max_rollout_tokens": 4}]):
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


def graded(folder, rows, env):
    (folder / "a.json").write_text(json.dumps([{"task": task, "response": said} for task, said in rows]))
    return rescored(folder / "a.json", inline(env), folder / "out")


def test_a_file_of_responses_is_graded_and_never_taken_for_another(tmp_path):
    summary = graded(tmp_path, [(4, GOLD), (4, "no"), (7, "")], "Quiz")
    assert (summary.tasks, summary.scored, summary.missing, summary.success.value) == (2, 3, 0, 0.25)
    with pytest.raises(InvalidRequest, match="holds another run"):
        graded(tmp_path, [(4, "changed"), (4, "no"), (7, "")], "Quiz")


def test_responses_that_do_not_finish_their_game_are_unsolved_and_stay_in_the_score(tmp_path):
    summary = graded(tmp_path, [(0, ["go"] * 3), (1, ["go"] * 3)], "Countdown")
    assert (summary.success.value, summary.endings) == (0.5, {"terminated": 1, "max_steps": 1})


def test_a_list_of_samples_is_not_graded_by_its_first(tmp_path):
    assert graded(tmp_path, [(0, [GOLD, "no", "no"])], "Quiz").failures == {"policy: Diverged": 1}


def test_tasks_that_count_from_one_are_refused(tmp_path):
    with pytest.raises(InvalidRequest, match="has a task 10, and the environment's are 0 to 9"):
        graded(tmp_path, [(task, "go") for task in range(1, 11)], "Countdown")
