import functools
import itertools
import json
import shlex
import subprocess
import sys
import threading
from collections import Counter, defaultdict

import pytest

from envwire.agents.redaction import WITHHELD
from envwire.evaluation.records import read_run, read_samples
from envwire.evaluation.trust import is_trusted, trust
from tests.client.agents.endpoint import CUT, CUT_WITHIN_BODY, completion, endpoint, refusal
from tests.client.evaluation.commands import command as run_here
from tests.environments import GOLD
from tests.support import ROOT, catalogue_of, cli, data_file, eventually, sample, serve

KEY = "sk-very-secret"


@pytest.fixture
def envwire(tmp_path):
    return functools.partial(run_here, state=tmp_path / "state")


def test_served_environments_are_evaluated_resumed_and_rescored(tmp_path, envwire, monkeypatch):
    def answer(request):
        if request["messages"][0]["content"] == "4 left" and not mended:
            return refusal(400, f"\x1b[2J{KEY}")
        return completion(GOLD)

    mended, out = False, tmp_path / "run"
    monkeypatch.setenv("MINE", KEY)
    with serve(catalogue=catalogue_of(quiz=("Quiz", {}), game=("Countdown", {})), workers=1) as envs:
        with endpoint(answer) as model:
            command = ["eval", "quiz", "game", "--address", envs.address, "--base-url", model.url, "--model", "m"]
            command += ["--tasks", 2, "--samples", 2, "--param", "top_p=0.5", "--api-key-env", "MINE", "--out", out]
            first = envwire(*command)
            assert (first.returncode, "2 of the samples failed" in first.stderr) == (1, True), first.stderr
            assert "\x1b[2J" not in first.stderr
            assert KEY not in first.stderr + "".join(path.read_text() for path in out.iterdir())
            mended, model.requests = True, []
            second = envwire(*command)
        assert second.returncode == 0, second.stderr
        assert [request["top_p"] for request in model.requests] == [0.5] * 8
        assert second.stdout.count("100.0% (95% interval") == second.stdout.count("pass@2") == 2
        assert envwire("rescore", out, "--address", envs.address).stdout == second.stdout
    assert envwire("report", out, "--out", tmp_path / "report.html").stdout.endswith("with 8 samples\n")
    assert envwire("report", out.parent, "--out", tmp_path / "all.html").stdout.endswith("with 8 samples\n")
    assert "give its --address" in envwire("rescore", out).stderr
    assert "once for each environment" in envwire("rescore", out, "--env", sample("Quiz")).stderr
    assert read_run(out).versions.keys() == {"python", "envwire", "openai"}


def test_a_file_of_responses_needs_an_environment(tmp_path, envwire):
    (tmp_path / "mine.csv").write_text(f"task,response\n0,{GOLD}\n1,no\n")
    assert "--env" in envwire("rescore", tmp_path / "mine.csv").stderr
    assert "50.0%" in envwire("rescore", tmp_path / "mine.csv", "--env", sample("Quiz")).stdout


def test_only_a_run_of_ones_own_chooses_what_rescore_starts(tmp_path, envwire):
    with endpoint(lambda request: completion("go")) as model:
        flags = ["-o", "start=1", "--tasks=1", "--base-url", model.url, "--model=m", "--out", out := tmp_path / "run"]
        summary = envwire("eval", sample("Countdown"), *flags).stdout
    assert "100.0%" in summary
    assert envwire("rescore", out).stdout == summary
    _, advice = envwire("rescore", out, state=tmp_path / "another user").stderr.split("If you trust it, add: ")
    assert envwire("rescore", out, *shlex.split(advice), state=tmp_path / "another user").stdout == summary


def test_trust_covers_the_options_and_the_runtime(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    trust("mcp/notes", {"command": ["mine"]}, docker := {"runtime": "docker"})
    assert is_trusted("mcp/notes", {"command": WITHHELD}, docker)
    assert not is_trusted("mcp/notes", {"command": WITHHELD}, {})
    assert not is_trusted("mcp/notes", {"command": ["theirs"]}, docker)


class Replay:
    """Gives out each task's published solutions in turn, and fails one request in eleven."""

    def __init__(self, questions, solutions, stop_after=None):
        self.unsaid, self.stop_after, self.stopped = defaultdict(list), stop_after, threading.Event()
        for task, response in solutions:
            self.unsaid[questions[task]].append(response)
        self.requests = itertools.count(1)
        self.faults = itertools.cycle([refusal(429), refusal(500), CUT, refusal(503), CUT_WITHIN_BODY])

    def __call__(self, request):
        number = next(self.requests)
        if self.stop_after and number > self.stop_after:
            self.stopped.wait()
            return CUT
        if number % 11 == 0:
            return next(self.faults)
        prompt = request["messages"][-1]["content"]
        return completion(next(unsaid for question, unsaid in self.unsaid.items() if question in prompt).pop())


@pytest.mark.integration
def test_gsm8k_accuracy_equals_the_labels_through_faults_and_a_kill(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    table, labelled = data_file("gsm8k/test.jsonl"), data_file("gsm8k/solutions.jsonl")
    questions = [json.loads(line)["question"].strip() for line in table.open()]
    rows = [json.loads(line) for line in labelled.open()]
    solutions = Counter((row["task"], row["response"]) for row in rows)

    def stored():
        return Counter((each.task, each.steps[0].response) for each in read_samples(tmp_path))

    with endpoint(Replay(questions, solutions.elements(), stop_after=500)) as model:
        command = ["eval", f"huggingface/{table}", "--base-url", model.url, "--model", "m", "--out", tmp_path]
        command += ["--tasks", "300", "--samples", "4"]
        with subprocess.Popen([sys.executable, "-m", "envwire", *command], cwd=ROOT) as killed:
            try:
                eventually(lambda: len(model.requests) > 500 or killed.poll() is not None, 250)
            finally:
                killed.kill()
                model.answer.stopped.set()
        assert 300 < stored().total() < 500
        model.answer = Replay(questions, (solutions - stored()).elements())
        resumed = cli(*command)
    assert resumed.returncode == 0, resumed.stderr
    assert stored() == solutions
    assert len({each.key for each in read_samples(tmp_path)}) == len(rows) == 1200
    verdicts = {(each.task, each.steps[0].response): each.success for each in read_samples(tmp_path)}
    assert verdicts == {(row["task"], row["response"]): row["is_correct"] for row in rows}
    [summary] = json.loads((tmp_path / "summary.json").read_text())
    assert summary["success"]["value"] == sum(row["is_correct"] for row in rows) / 1200
    assert summary["pass_at"]["4"] == len({row["task"] for row in rows if row["is_correct"]}) / 300
    assert cli("rescore", tmp_path).stdout == resumed.stdout
