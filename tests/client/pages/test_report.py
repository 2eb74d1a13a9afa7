import base64
import gzip
import io
import json
import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import envwire
from envwire import Image, InvalidRequest, RewardType, Signal, ToolCall
from envwire.agents.trajectory import Failure
from envwire.evaluation.records import RUN_FILE, SAMPLES_FILE, Run, Sample, Settings, StepRecord, Subject
from envwire.evaluation.running import evaluate
from envwire.pages.packing import Shelf
from envwire.pages.report import write_report
from tests.browser import MARKUP, fits_its_width
from tests.environments import GOLD
from tests.support import cli, sample

PIXEL = Image(base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="), "image/gif").data_url


def store(folder, samples, /, model="model", fingerprint="", **more):
    names = dict.fromkeys(one.environment for one in samples) or ["quiz"]
    tasks = len({one.task for one in samples})
    subjects = [Subject(name, tasks, tasks * more.get("samples", 1), fingerprint=fingerprint) for name in names]
    run = Run(started="2027-01-01", versions={}, settings=Settings(model, **more), environments=subjects)
    folder.mkdir(parents=True)
    (folder / RUN_FILE).write_bytes(msgspec.json.encode(run))
    (folder / SAMPLES_FILE).write_bytes(msgspec.json.Encoder().encode_lines(samples))
    return folder


def answered(task, success, number=0, response="An answer", environment="quiz", reward=None, feedback=None):
    reward = float(bool(success)) if reward is None else reward
    return Sample(
        environment=environment,
        task=task,
        sample=number,
        ending="terminated",
        reward=reward,
        success=success,
        messages=[{"role": "user", "content": f"Question {task}"}, {"role": "assistant", "content": response}],
        steps=[StepRecord(1, response, reward, (Signal("correctness", RewardType.OUTCOME, reward, 1.0, feedback),))],
    )


def failed(task, number=0, message="The judge is down."):
    failure = Failure("environment", "Unavailable", message)
    return Sample(environment="quiz", task=task, sample=number, ending="failed", reward=None, failure=failure)


def show(page, *folders):
    write_report(folders, out := folders[0] / "report.html")
    page.goto(out.as_uri())
    expect(page.locator("#count")).to_contain_text(" of ")


def scores(page):
    headings = page.locator("#scores thead th").all_text_contents()
    rows = [row.locator("th, td").all_text_contents() for row in page.locator("#scores tbody tr").all()]
    return {name: [row[place] for row in rows] for place, name in enumerate(headings)}


@pytest.fixture
def two_runs(tmp_path):
    steady = [answered(task, task == 0, number) for task in (0, 1) for number in range(4)]
    shaky = [answered(0, True, response="A NEEDLE here"), answered(1, None), failed(0, 1), failed(1, 1)]
    return store(tmp_path / "a", steady, "steady", samples=4), store(tmp_path / "b", shaky, "shaky", samples=4)


def test_runs_are_side_by_side_with_failures_apart(page, two_runs):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    show(page, *two_runs)
    table = scores(page)
    assert table["Run"] == ["steady", "shaky"]
    assert table["Success, with its 95% interval"] == ["50.0%9.5–90.5%"] * 2  # noqa: RUF001 (Wilson's, for 1 of 2)
    assert table["pass@4"] == ["50.0%", "–"]  # noqa: RUF001
    assert (table["Return"], table["Scored"], table["Failed"]) == (["0.5", "0.5"], ["8", "2"], ["0", "2"])
    assert page.locator(".remarks p").all_text_contents() == [
        "shaky: 2 failed, and are in no mean (environment: Unavailable).",
        "shaky: success is 25.0% if all that failed or once ran out of time are unsolved.",
        "shaky: 4 not run yet.",
    ]
    assert page.locator(".stack .quiet").last.text_content() == "1 solved · 1 not solved · 2 failed"
    assert {"steady: pass@4 is 50.0%", "shaky: 50.0% at 0"} <= set(page.locator(".plot title").all_text_contents())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits_its_width(page)


def test_transcripts_are_filtered_searched_and_chosen_by_key(page, two_runs):
    show(page, *two_runs)
    count, transcript = page.locator("#count"), page.get_by_role("article")
    page.get_by_label("Outcome").select_option("Failed")
    expect(count).to_have_text("2 of 12 samples")
    expect(transcript).to_contain_text("The judge is down.")
    page.get_by_label("Run", exact=True).select_option("steady")
    expect(transcript).to_have_text("No sample matches.")
    page.get_by_label("Outcome").select_option("Solved")
    expect(count).to_have_text("4 of 12 samples")

    page.get_by_label("Run", exact=True).select_option("All runs")
    page.get_by_label("Search").fill("a needle")
    expect(count).to_have_text("1 of 12 samples")
    expect(transcript).to_contain_text("A NEEDLE here")
    page.get_by_role("button", name="steady, sample 2").click()
    expect(transcript).to_contain_text("An answer")

    page.get_by_label("Outcome").select_option("All outcomes")
    page.get_by_label("Search").fill("#1")
    expect(count).to_have_text("6 of 12 samples")
    page.get_by_label("Order").focus()
    for key in ("Tab", "End", "ArrowUp"):
        page.keyboard.press(key)
    expect(transcript.locator(".action h4")).to_have_text("shaky")
    expect(transcript.locator(".ending")).to_have_text("Not solved. Ended after 1 step with a return of 0.")


def test_a_transcript_has_its_calls_images_signals_and_feedback(page, tmp_path):
    picture = [{"type": "image_url", "image_url": {"url": url}} for url in (PIXEL, "https://other.example/a.png")]
    messages = [
        {"role": "user", "content": picture},
        {"role": "assistant", "content": "Let me see."},
        {"role": "tool", "tool_call_id": "c", "content": "No such file"},
        {"role": "user", "content": picture[:1]},
    ]
    step = StepRecord(
        1,
        "Let me see.",
        0.25,
        (Signal("style", RewardType.FORMAT, 0.5, 0.5, "Too terse."),),
        reasoning="Hmm.",
        tool_calls=(ToolCall("c", "run", {"code": "a\nb", "n": 2**53 + 1}),),
        failed_calls=("c",),
    )
    played = msgspec.structs.replace(answered(0, None), messages=messages, steps=[step])
    show(page, store(tmp_path / "run", [played]))
    assert page.locator(".call pre").text_content() == "code:\na\nb\nn: 9007199254740993"
    assert page.locator(".refused > *").all_text_contents() == ["Tool error from run", "No such file"]
    assert page.locator(".feedback pre").text_content() == "Too terse."
    assert page.locator(".action details pre").text_content() == "Hmm."
    assert page.locator(".chip.total").text_content() == "total0.25"
    assert page.locator("img").evaluate_all("images => images.map(image => image.src)") == [PIXEL, PIXEL]
    expect(page.locator("img").last).to_have_js_property("naturalWidth", 1)


def test_text_stays_text(page, tmp_path):
    samples = [answered(0, True, response=MARKUP, environment=MARKUP, feedback=MARKUP), failed(0, message=MARKUP)]
    show(page, store(tmp_path / "run", samples, model=MARKUP))
    for place in (".action pre", ".action h4", ".feedback pre", "#scores h2", "#scores .run"):
        assert page.locator(place).text_content() == MARKUP
    page.get_by_role("link", name="quiz").click()
    expect(page.locator(".error pre")).to_have_text(MARKUP)
    assert page.locator("main :is(script, img, b)").count() == 0
    assert page.title() == "quiz · envwire report"


def test_ten_thousand_trajectories(page, tmp_path):
    samples = [answered(task, None, response=f"Answer {task}.", reward=task / 100) for task in range(10_000)]
    show(page, store(tmp_path / "run", samples))
    expect(page.locator("#count")).to_have_text("10,000 of 10,000 samples")
    assert scores(page)["Return"] == ["49.995"]
    assert "model: 10.0% at 50" in page.locator(".plot title").all_text_contents()
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#rows .row")).to_have_count(200)
    page.get_by_label("Order").select_option("Highest return")
    expect(page.locator(".action pre")).to_have_text("Answer 9999.")
    page.get_by_label("Search").fill("answer 7777.")
    expect(page.locator("#count")).to_have_text("1 of 10,000 samples")
    expect(page.locator(".action pre")).to_have_text("Answer 7777.")


def test_the_command_reports_real_rollouts(page, tmp_path):
    with envwire.make(sample("Countdown"), runtime="inline") as env:
        evaluate([env], lambda messages: "next", Settings("m"), run := tmp_path / "run", tasks=2)
    assert cli("report", run, cwd=tmp_path).stdout == "wrote report.html with 2 samples\n"
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".message pre")).to_have_text(["3 left", "next", "2 left", "next", "1 left", "next", "0 left"])


def test_runs_of_one_model_are_told_apart_and_unlike_runs_are_flagged(page, tmp_path):
    secret = "http://user:hunter2@models.example/v1"
    first = store(tmp_path / "a" / "out", [answered(0, True)], fingerprint="1", base_url=secret)
    second = store(tmp_path / "b" / "out", [answered(0, True)], fingerprint="2")
    show(page, first, second, first, store(tmp_path / "empty", [], "just started"))
    assert scores(page)["Run"] == ["model (a/out)", "model (b/out)", "just started"]
    expect(page.locator(".remarks")).to_contain_text("different data, options or versions")
    assert "hunter2" not in page.locator("main").text_content()


def test_bad_input_is_explained_and_nothing_is_lost(tmp_path):
    run = store(tmp_path / "run", [answered(0, True)])
    out = tmp_path / "report.html"
    assert write_report([tmp_path], out) == 1  # A folder of runs stands for them.
    whole = out.read_bytes()
    with pytest.raises(InvalidRequest, match="give the --out folder of a run"):
        write_report([tmp_path / "missing"], out)
    with pytest.raises(InvalidRequest, match=r"must end in \.html"):
        write_report([run], run / SAMPLES_FILE)
    with pytest.raises(InvalidRequest, match="cannot make"):
        write_report([run], out / "inner.html")
    (run / SAMPLES_FILE).write_text("{\n")
    with pytest.raises(InvalidRequest, match=r"line 1 .* is damaged"):
        write_report([run], out)
    assert out.read_bytes() == whole
    assert sorted(tmp_path.iterdir()) == [out, run]


@settings(max_examples=30)
@given(st.lists(st.text() | st.sampled_from(["</script>", "<!--", "x" * 600_000]), max_size=6))
def test_any_text_comes_back_from_its_place_and_is_never_markup(texts):
    shelf = Shelf(page := io.StringIO(), "text")
    places = [shelf.put(text) for text in texts]
    shelf.flush()
    lines = page.getvalue().splitlines()
    blocks = dict(re.fullmatch(r'<script [^<>]* id="(.*)">([\w+/=]*)</script>', line).groups() for line in lines)
    assert [json.loads(gzip.decompress(base64.b64decode(blocks[id])))[index] for id, index in places] == texts


def test_a_run_that_eval_wrote_shows_how_far_its_failures_may_flatter_it(page, tmp_path):
    replies = iter([GOLD, GOLD, GOLD, "raise"])
    with envwire.make(sample("Quiz"), runtime="inline") as env:
        evaluate([env], lambda messages: next(replies), Settings("m", samples=2), tmp_path, tasks=2, concurrency=1)
    show(page, tmp_path)
    expect(page.locator("#count")).to_have_text("4 of 4 samples")
    expect(page.locator(".remarks")).to_contain_text("success is 75.0% if all that failed")
    expect(page.locator(".remarks")).to_contain_text("pass@2 is of only 1 of the tasks")
