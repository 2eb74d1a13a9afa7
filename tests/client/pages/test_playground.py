import asyncio
import contextlib
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from playwright.sync_api import expect

import envwire
from envwire import Action, InvalidRequest
from envwire.pages import episodes
from tests.browser import MARKUP, fits_its_width
from tests.client.evaluation.commands import command
from tests.environments import walk_alone
from tests.support import ROOT, catalogue_of, eventually, is_gone, sample, serve

CATALOGUE = catalogue_of(
    countdown=("Countdown", {}),
    echo=("Echo", {}),
    walk=("Walk", {}),
    evaluates=("Evaluates", {}),
)


@contextlib.contextmanager
def playground(*arguments):
    words = [sys.executable, "-m", "envwire", "ui", *arguments]
    with psutil.Popen(words, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            line = process.stdout.readline()
            yield re.fullmatch(r"listening on (http://127\.0\.0\.1:\d+/\?token=\S{32,})\n", line)[1], process
        finally:
            if process.poll() is None:
                process.terminate()


@pytest.fixture(scope="module")
def url():
    with serve(catalogue=CATALOGUE, workers=1) as server, playground("--address", server.address) as (url, _):
        yield url


@pytest.fixture(scope="module")
def api(url):
    origin, query = url.split("/?")
    with httpx.Client(base_url=origin, params=query, headers={"Origin": origin}, timeout=90, trust_env=False) as client:
        yield client


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def start(page, url, environment, task=0, seed=0):
    page.goto(url)
    settle(page)
    page.get_by_label("Environment").select_option(environment)
    page.get_by_label("Task").fill(str(task))
    page.get_by_label("Seed").fill(str(seed))
    page.get_by_role("button", name="New episode").click()
    settle(page)


def say(page, *actions):
    for action in actions:
        page.get_by_label("Action").fill(action)
        page.keyboard.press("Enter")
        settle(page)


def observations(page):
    return page.locator(".message:not(.action) pre").all_text_contents()


def test_an_episode_is_played_to_its_end(page, url):
    start(page, url, "countdown", task=1)
    say(page, "a", "b", "c", "d")
    assert observations(page) == ["4 left", "3 left", "2 left", "1 left", "0 left"]
    expect(page.locator(".ending")).to_have_text("Solved. Ended after 4 steps with a return of 1.")
    expect(page.get_by_label("Action")).to_be_hidden()
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits_its_width(page)


def test_any_step_branches_by_click_or_by_key_and_a_reload_keeps_the_tree(page, url):
    start(page, url, "walk", seed=7)
    say(page, "a", "bb", "ccc")
    page.get_by_role("option", name="1 a").click()
    say(page, "dddd")
    assert observations(page) == walk_alone(7, ["a", "dddd"])

    page.get_by_role("button", name="Branch from here").first.click()
    say(page, "eeeee")
    page.reload()
    settle(page)
    assert observations(page) == walk_alone(7, ["eeeee"])
    assert page.locator("#tree .label").all_text_contents() == ["Start", "a", "bb", "ccc", "dddd", "eeeee"]
    lanes = page.locator("#tree circle").evaluate_all("dots => dots.map(dot => dot.cx.baseVal.value)")
    assert [sorted(set(lanes)).index(lane) for lane in lanes] == [0, 1, 2, 2, 1, 0]

    page.locator("#tree [aria-selected=true]").focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowUp")
    assert observations(page) == walk_alone(7, ["a", "bb", "ccc"])

    page.get_by_role("button", name="New episode").click()
    expect(page.locator("#tree .label")).to_have_count(1)
    page.go_back()
    expect(page.locator("#tree .label")).to_have_count(6)


def test_tools_signals_feedback_images_and_large_integers_are_shown(page, url):
    start(page, url, "echo", seed=2**64 - 1)
    assert observations(page) == ["Be brief.", "Hello"]
    expect(page.locator(".turn .info")).to_contain_text(str(2**64 - 1))
    page.get_by_role("button", name="Call add").click()
    page.get_by_label("Arguments of add").fill("[1]")
    say(page, "look")
    expect(page.get_by_role("alert")).to_contain_text("the arguments of add must be a JSON object")

    page.get_by_label("Arguments of add").fill('{"n": 9007199254740993}')
    say(page, "look")
    assert observations(page)[2:] == ["{'n': 9007199254740993}", "look"]
    expect(page.locator(".call")).to_contain_text("n: 9007199254740993")
    assert page.locator(".chip").all_text_contents() == ["correctness1", "format1× 0.5", "total1.5"]  # noqa: RUF001
    expect(page.locator(".feedback pre")).to_have_text("Fine.")
    expect(page.locator(".message img")).to_have_attribute("src", "data:image/png;base64,iVBORw==")


def test_text_stays_text(page, url):
    start(page, url, "evaluates")
    said = f"Observation({MARKUP!r}, tools=[Tool({MARKUP!r}, {MARKUP!r})])"
    signal = f"Signal({MARKUP!r}, RewardType.STEP, 1, feedback={MARKUP!r})"
    say(page, f"TimeStep({said}, rewards=SignalBundle([{signal}]), info={{'x': {MARKUP!r}}})")
    assert observations(page) == [MARKUP]
    for place in (".feedback pre", ".feedback code", ".tool code", ".tool p"):
        assert page.locator(place).text_content() == MARKUP
    assert page.locator("body :is(script, img, b)").count() == 0
    assert page.title() == "evaluates · envwire playground"


def test_a_failure_is_shown_and_loses_nothing(page, url):
    start(page, url, "countdown")
    say(page, "raise")
    expect(page.get_by_role("alert")).to_contain_text("EnvironmentFailed")
    expect(page.get_by_label("Action")).to_have_value("raise")
    say(page, "again")
    assert observations(page) == ["3 left", "2 left"]
    expect(page.get_by_role("alert")).to_have_count(0)


def test_long_text_is_clipped_until_it_is_asked_for(page, url):
    start(page, url, "evaluates")
    say(page, "TimeStep('long ' * 6000 + 'end')")
    assert "end" not in observations(page)[0]
    page.get_by_role("button", name="Show all 30,003 characters").click()
    assert observations(page) == ["long " * 6000 + "end"]


def test_only_the_playgrounds_own_page_is_answered(api):
    body = {"environment": "countdown", "task": "0", "seed": "0"}
    assert api.post("/api/episodes", json=body).status_code == 200
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert api.post("/api/episodes", json=body, headers={"Origin": origin}).status_code == 403
        assert api.get("/api/environments", headers={"Origin": origin}).status_code == 403
    assert (
        httpx.post(api.base_url.join("/api/episodes"), params=api.params, json=body, trust_env=False).status_code == 403
    )
    rebound = {"Host": "other.example", "Origin": "http://other.example"}
    assert api.post("/api/episodes", json=body, headers=rebound).status_code == 400
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert api.post("/api/episodes", json=body, headers=tunnel).status_code == 200
    policy = api.get("/").headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))


@pytest.mark.parametrize("query", ["", "token=", "token=wrong", "token=%C3%A9"])
def test_nothing_is_shown_or_played_without_the_token(api, query):
    body = {"environment": "countdown", "task": "0", "seed": "0"}
    episode = f"/api/episodes/{api.post('/api/episodes', json=body).json()['id']}"
    reads = [api.build_request("GET", path) for path in ("/", "/api/environments", episode)]
    for request in (
        *reads,
        *(api.build_request("POST", path, json=body) for path in ("/api/episodes", f"{episode}/steps")),
    ):
        request.url = request.url.copy_with(query=query.encode())
        refused = api.send(request)
        assert (refused.status_code, refused.json()["kind"]) == (403, "Unauthenticated")


def test_a_bad_request_is_told_why(api):
    def refusal(path, **request):
        response = api.post(f"/api/episodes{path}", **request)
        assert response.status_code == 400
        return response.json()["message"]

    good = {"environment": "countdown", "task": "0", "seed": "0"}
    steps = f"/{api.post('/api/episodes', json=good).json()['id']}/steps"
    assert "Did you mean 'countdown'" in refusal("", json=good | {"environment": "countdwn"})
    assert "out of range" in refusal("", json=good | {"task": "10"})
    assert "$.seed" in refusal("", json=good | {"seed": "-1"})
    assert "cannot read" in refusal("", content=b"{\xff")
    assert "no state -1" in refusal(steps, json={"parent": -1, "text": ""})
    assert "no longer holds" in refusal("/gone/steps", json={"parent": 0, "text": ""})
    assert "16 MiB" in refusal(steps, content=b" " * (2**25 + 1))


def test_memory_is_bounded(monkeypatch):
    async def play(env):
        kept = episodes.Episodes()
        first, second, third = [(await kept.start(env, 0, 0))["id"] for _ in range(3)]
        with pytest.raises(InvalidRequest, match="no longer holds"):
            kept.view(first)
        await kept.step(second, 0, Action("x" * 20_000))
        with pytest.raises(InvalidRequest, match="no longer holds"):
            kept.view(third)
        with pytest.raises(InvalidRequest, match="a tree holds up to"):
            await kept.step(second, 0, Action("x"))
        assert len(kept.view(second)["nodes"]) == 2

    monkeypatch.setattr(episodes, "MOST_EPISODES", 2)
    monkeypatch.setattr(episodes, "MOST_BYTES", 20_000)
    with envwire.make(sample("Echo"), runtime="inline") as env, ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, play(env)).result()  # This thread's event loop is Playwright's.


def test_an_id_gets_a_private_server_that_ends_with_the_command(page):
    with playground(sample("Countdown"), "-o", "start=5") as (url, process):
        page.goto(url)
        expect(page.locator(".message pre")).to_have_text("5 left")
        assert {one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"} == {"127.0.0.1"}
        children = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    eventually(lambda: all(map(is_gone, children)))
    say(page, "anyone?")
    expect(page.get_by_role("alert")).to_contain_text("Is `envwire ui` still running?")


def test_wrong_arguments_are_explained(tmp_path):
    assert "give an id" in command("ui", state=tmp_path).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = command("ui", sample("Echo"), "--port", taken.getsockname()[1], state=tmp_path)
    assert "choose another with --port" in refused.stderr
