"""A run that envwire 0.1 stored. Every later release must open it whole: mend the code, and never the sample."""

import base64
import gzip
import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest

from envwire import InvalidRequest, RewardType, Signal, ToolCall
from envwire.evaluation.records import read_run, read_samples
from envwire.evaluation.summary import summarise
from tests.client.agents.endpoint import completion, endpoint
from tests.client.evaluation.commands import command

STORED = Path(__file__).with_name("evaluation") / "run"
ID = "python/tests.stored.evaluation.environment:Guess"
SETTINGS = ["--model=mock", "--samples=2", "--seed=7", "--temperature=0.5", "--system-prompt=Be brief."]


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED, tmp_path / "run")


def by_key(folder):
    return {(sample.task, sample.sample): sample for sample in read_samples(folder)}


def holds(value, part):
    """Later releases may add fields."""
    if isinstance(part, dict):
        return all(holds(value[name], inner) for name, inner in part.items())
    if isinstance(part, list):
        return all(holds(*pair) for pair in zip(value, part, strict=True))
    return value == (pytest.approx(part) if isinstance(part, float) else part)


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def test_all_that_was_stored_is_read():
    assert holds(as_json(read_run(STORED)), json.loads((STORED / "run.json").read_bytes()))
    lines = [json.loads(line) for line in (STORED / "samples.jsonl").read_bytes().splitlines()]
    assert holds(as_json(list(read_samples(STORED))), lines)
    looked = by_key(STORED)[1, 0].steps[0]
    assert looked.signals == (Signal("effort", RewardType.STEP, -1.0, 0.25, "That costs."),)
    assert (looked.tool_calls, looked.info) == ((ToolCall("c0", "peek", {"hard": True}),), {"big": 2**53 + 1})


def test_its_summary():
    # By task: solved twice; solved and wrong; truncated and wrong; solved and failed.
    [summary] = summarise(read_run(STORED), read_samples(STORED))
    assert (summary.scored, summary.failed, summary.missing, summary.unfinished) == (7, 1, 0, 1)
    assert (summary.success.value, summary.success_at_worst, summary.reward) == (0.625, 0.5, 0.5)
    assert summary.pass_at == pytest.approx({1: 0.625, 2: 2 / 3})
    assert summary.signals == {"effort": -0.5, "right": 0.625}
    assert (summary.prompt_tokens, summary.response_tokens, summary.cut_replies) == (100, 30, 1)
    assert holds(as_json([summary]), json.loads((STORED / "summary.json").read_bytes()))


def test_its_report(run, tmp_path):
    out = tmp_path / "report.html"
    assert command("report", run, "--out", out, state=tmp_path).stdout.endswith("8 samples\n")
    blocks = re.findall(r'type="application/gzip"[^>]*>([^<]*)<', out.read_text(encoding="utf-8"))
    shown = b"".join(gzip.decompress(base64.b64decode(block)) for block in blocks).decode()
    for words in ("Guess number 3 ✓", "Let me look.", "That costs.", "iVBORw==", "9007199254740993", "filtered"):
        assert words in shown
    assert '"value":0.625' in shown


def test_it_is_rescored(run, tmp_path):
    done = command("rescore", run, "--env", ID, "-o", "offset=10", "--out", tmp_path / "again", state=tmp_path)
    assert "62.5%" in done.stdout, done.stderr
    assert by_key(tmp_path / "again") == by_key(STORED)


def test_it_is_resumed_and_grows(run, tmp_path):
    with endpoint(lambda request: completion("13")) as model:
        flags = ["-o", "offset=10", "--base-url", model.url, "--same-model", "--tasks=5", "--out", run]
        done = command("eval", ID, *SETTINGS, *flags, state=tmp_path)
    assert done.returncode == 0, done.stderr
    before, after = by_key(STORED), by_key(run)
    new = {key: sample.success for key, sample in after.items() if sample != before.get(key)}
    assert (new, len(model.requests)) == ({(3, 1): True, (4, 0): False, (4, 1): False}, 3)
    assert json.loads((run / "summary.json").read_bytes())[0]["success"]["value"] == 0.5


def test_a_later_format_is_refused_and_left_alone(run, tmp_path):
    (run / "run.json").write_text('{"format": 999, "all": "different"}')
    before = {path: path.read_bytes() for path in run.iterdir()}
    refusal = r"has format 999, .* upgrade envwire"
    with endpoint(lambda request: completion("13")) as model:
        resume = ["eval", ID, *SETTINGS, "--base-url", model.url, "--out", run]
        for arguments in (resume, ["rescore", run], ["report", run, "--out", tmp_path / "r.html"]):
            assert re.search(refusal, command(*arguments, state=tmp_path).stderr)
    with pytest.raises(InvalidRequest, match=refusal):
        next(read_samples(run))
    assert {path: path.read_bytes() for path in before} == before
