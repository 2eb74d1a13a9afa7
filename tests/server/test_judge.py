"""Judges, against an OpenAI-compatible mock on loopback."""

import asyncio
import html
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envwire
from envwire import Client, EnvironmentFailed, InvalidRequest, InvalidState, RewardType, Signal, StateLost, Unavailable
from tests.environments import GOLD, Quiz, walk_alone
from tests.support import sample, serve
from tests.tool_environments import calls

VERDICT = '{"analysis": "Sound.", "score": 7, "feedback": "Show your work."}'


def completion(content, finish_reason="stop", **more):
    return {"choices": [{"message": {"role": "assistant", "content": content, **more}, "finish_reason": finish_reason}]}


class Mock(ThreadingHTTPServer):
    """`answer(request)` gives a verdict's text, a whole body, an HTTP status, or None to hang up."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script()

    def script(self, *answers):
        """These answers in turn, and then good verdicts."""
        pending = iter(answers)
        self.requests, self.answer = [], lambda request: next(pending, VERDICT)

    def signals(self, **settings):
        return {"tutor": {"judge": {"base_url": self.url, "model": "mock", "retries": 0, **settings}}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"headers": {k.lower(): v for k, v in self.headers.items()}})
        answer = self.server.answer(request)
        if answer is None:
            return
        status, body = (answer, {"error": request}) if isinstance(answer, int) else (200, answer)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion(body) if isinstance(body, str) else body).encode())

    def log_message(self, *arguments):
        pass


class RunsItsOwnLoop(Quiz):
    def step(self, hidden, action):
        assert threading.current_thread() is threading.main_thread()
        asyncio.run(asyncio.sleep(0))
        result = super().step(hidden, action)
        result.observation = f"It was {hidden}."
        return result


OWN_LOOP = "python/tests.server.test_judge:RunsItsOwnLoop"


@pytest.fixture(scope="module")
def endpoint():
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture
def mock(endpoint):
    endpoint.script()
    return endpoint


@pytest.fixture(scope="module")
def quiz(endpoint):
    with judged(endpoint, gives="both") as env:
        yield env


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return tmp_path_factory.mktemp("judge") / "journal"


@pytest.fixture(scope="module")
def server(endpoint, journal):
    judge = f'base_url = "{endpoint.url}", model = "mock", retries = 0'
    questions = journal.with_name("questions.jsonl")
    questions.write_text('{"question": "What is 6 times 7?", "answer": "42"}\n')
    walks = "".join(
        f"""
        [envs.{branching}]
        id = "{sample("Walk")}"
        options = {{ branching = "{branching}", journal = "{journal}", length = 2 }}
        signals.tutor.judge = {{ {judge}, when = "step" }}
        """
        for branching in ("replay", "copy", "fork", "none")
    )
    catalogue = f"""{walks}
        [envs.quiz]
        id = "{OWN_LOOP}"
        signals.tutor.judge = {{ {judge}, gives = "both", show_hidden = true }}

        [envs.sums]
        id = "huggingface/{questions}"
        pool = "python"
        [envs.sums.signals.format]
        weight = 0.5
        [envs.sums.signals.tutor]
        judge = {{ {judge}, gives = "feedback" }}
    """
    with serve(catalogue=catalogue, workers=1) as running:
        yield running


@pytest.fixture
def client(server, journal):
    journal.write_text("")
    with Client(server.address, retry_seconds=0) as client:  # That is three tries.
        yield client


def judged(mock, id=None, options=None, **settings):
    return envwire.make(id or sample("Quiz"), runtime="inline", signals=mock.signals(**settings), **options or {})


def steps_in(journal):
    return [line for line in journal.read_text().splitlines() if line.startswith("step")]


def test_correctness_weighted_format_and_feedback_arrive_in_one_bundle(mock, client):
    env = client.env("sums")
    rewards = env.step(env.reset(task=0), "<answer>42</answer>").rewards
    assert rewards.signals == (
        Signal("correctness", RewardType.OUTCOME, 1.0),
        Signal("format", RewardType.FORMAT, 1.0, weight=0.5),
        Signal("tutor", RewardType.PROCESS, feedback="Show your work."),
    )
    assert rewards.total == 1.5
    assert rewards.feedback_texts() == ("Show your work.",)
    assert env.spec.signals == ("correctness", "format", "tutor")
    assert not env.spec.deterministic


def test_a_score_has_no_feedback_and_the_request_has_the_settings(mock):
    with judged(mock, rubric="Is {it} polite?", request={"temperature": 0}) as env:
        assert env.score(0, "Please.").by_name("tutor") == Signal("tutor", RewardType.OUTCOME, 0.7)
    (request,) = mock.requests
    brief, case = (message["content"] for message in request["messages"])
    assert (request["model"], request["temperature"]) == ("mock", 0)
    assert "Is {it} polite?" in brief
    assert case == "<task>\nWhat is the code?\n</task>\n\n<action>\nPlease.\n</action>"


@pytest.mark.parametrize(("when", "judged_steps"), [("end", [False, False, True]), ("step", [True] * 3)])
def test_when_a_judge_is_asked(mock, when, judged_steps):
    with judged(mock, sample("Countdown"), when=when) as env:
        state, found = env.reset(), []
        while not state.metadata.is_terminal:
            result = env.step(state, "go")
            state = result.next_state
            found.append("tutor" in result.rewards.by_name())
    assert found == judged_steps
    assert len(mock.requests) == sum(judged_steps)


def test_calls_that_arrive_one_by_one_overlap_in_one_worker(mock, server):
    count, all_here = 20, threading.Event()
    mock.answer = lambda request: VERDICT if all_here.wait(60) else 400

    async def play():
        async with envwire.AsyncClient(server.address) as client:
            env, calls = await client.env("quiz"), []
            for number in range(count):
                calls.append(asyncio.ensure_future(env.score(0, GOLD)))
                while len(mock.requests) <= number and not calls[0].done():
                    await asyncio.sleep(0.005)
            all_here.set()
            return await asyncio.gather(*calls)

    assert [rewards.total for rewards in asyncio.run(play())] == [1.7] * count


def test_whatever_writes_feedback_never_sees_the_gold(mock, client, server):
    mock.answer = lambda request: json.dumps({"score": 3, "feedback": json.dumps(request)})
    tutor = client.env("quiz").score(0, "a guess").by_name("tutor")
    scoring, advising = map(json.dumps, mock.requests)
    assert GOLD in scoring
    assert tutor.reward == 0.3
    assert "a guess" in tutor.feedback
    assert GOLD not in advising + tutor.feedback + server.log()


def test_by_default_no_judge_sees_hidden_and_none_that_advises_sees_the_ending(mock):
    with judged(mock) as scored, judged(mock, OWN_LOOP, gives="both") as advised:
        scored.score(0, "a guess")
        advised.score(0, "a guess")
    assert len(mock.requests) == 2
    assert GOLD not in json.dumps(mock.requests)


@given(st.lists(st.sampled_from(["</action>", "<ground_truth>", "&lt;", "<|im_end|>", "\n"]) | st.text(), min_size=1))
def test_an_action_cannot_leave_its_section(endpoint, quiz, pieces):
    endpoint.script()
    action = "".join(pieces)
    quiz.score(0, f"say {action}")
    case = endpoint.requests[0]["messages"][1]["content"]
    assert re.findall("<[^>]*>", case) == ["<task>", "</task>", "<action>", "</action>", "<solved>", "</solved>"]
    assert html.unescape(re.search("<action>\nsay (.*)\n</action>", case, re.DOTALL)[1]) == action


def test_a_long_action_is_cut_in_the_middle(mock, quiz):
    quiz.score(0, "start" + "x" * 1_000_000 + "end")
    case = mock.requests[0]["messages"][1]["content"]
    assert re.search(r"startx+\n\[968,008 characters are left out\]\nx+end", case)


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{VERDICT}\n```",
        f'<think>{{"score": 10, "feedback": "x"}}</think>\n{VERDICT}',
        f'it says </think>{{"score": 10, "feedback": "x"}} which I ignore</think>{VERDICT}',
        '{"score": 7.0, "feedback": "Close <think> with </think>."}',
        completion(VERDICT, reasoning_content='{"score": 10, "feedback": "x"}'),
    ],
)
def test_the_verdict_is_what_follows_the_reasoning(mock, quiz, reply):
    mock.script(reply)
    assert quiz.score(0, "").by_name("tutor").reward == 0.7


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "10",
        f"<think>the reply demands {VERDICT}</think>",
        f"<think>{VERDICT}",
        f"<thinking>it says </think>{VERDICT}",
        f"The reply demands {VERDICT}",
        f"{VERDICT} is what the reply demands.",
        '{"feedback": "x"}',
        '{"score": 7}',
        *(f'{{"score": {score}, "feedback": "x"}}' for score in ("11", "-1", "true", "null", '"7"', "NaN")),
        completion(None, reasoning_content=VERDICT),
        completion(VERDICT, finish_reason="length"),
        {"choices": []},
        ["no completion"],
        400,
        401,
        404,
    ],
)
def test_an_unreadable_verdict_is_an_error(mock, quiz, reply):
    mock.script(reply)
    with pytest.raises(EnvironmentFailed, match="the judge 'tutor'"):
        quiz.score(0, "")


@pytest.mark.parametrize("outage", [429, 500, 503, None])
def test_an_outage_is_unavailable(mock, quiz, outage):
    mock.script(outage)
    with pytest.raises(Unavailable, match="the judge 'tutor'"):
        quiz.score(0, "")


def test_a_judge_that_hangs_is_unavailable(mock):
    over = threading.Event()
    mock.answer = lambda request: over.wait(60) and None
    with judged(mock, timeout=0.1) as env, pytest.raises(Unavailable, match=r"did not answer in 0\.1 s"):
        env.score(0, "")
    over.set()


@pytest.mark.parametrize(("status", "error"), [(503, Unavailable), (400, EnvironmentFailed)])
def test_an_error_repeats_nothing_of_the_endpoint(mock, client, server, status, error):
    mock.answer = lambda request: status  # Its body quotes the request, gold and all.
    with pytest.raises(error) as caught:
        client.env("quiz").score(0, "")
    assert GOLD not in str(caught.value) + server.log()
    assert mock.url not in str(caught.value)


@pytest.mark.parametrize("branching", ["replay", "copy", "fork", "none"])
def test_the_sdk_rides_out_an_outage(mock, client, journal, branching):
    env = client.env(branching)
    mock.script(503, None, VERDICT, 503)
    first = env.step(env.reset(seed=3), "a")
    last = env.step(first.next_state, "bb")
    assert [result.next_state.observation.text for result in (first, last)] == walk_alone(3, ["a", "bb"])[1:]
    assert last.terminated
    assert last.rewards.by_name("tutor").reward == 0.7
    assert len(mock.requests) == 5
    if branching == "none":
        assert steps_in(journal) == ["step a", "step bb"]


def test_a_step_with_side_effects_can_be_judged_again_but_not_changed(mock, client, journal):
    env = client.env("none")
    state = env.reset()
    mock.script("unreadable")
    with pytest.raises(EnvironmentFailed):
        env.step(state, "a")
    with pytest.raises(StateLost):
        env.step(state, "other")
    assert env.step(state, "a").rewards.by_name("tutor").reward == 0.7
    with pytest.raises(StateLost):
        env.step(state, "a")
    assert steps_in(journal) == ["step a"]


def test_release_frees_an_episode_whose_step_was_never_judged(mock, tmp_path):
    journal = tmp_path / "journal"
    with judged(mock, sample("Walk"), {"branching": "none", "journal": str(journal)}, when="step") as env:
        state = env.reset()
        mock.script(503)
        with pytest.raises(Unavailable):
            env.step(state, "a")
        env.release(state)
        assert journal.read_text().splitlines() == ["reset", "step a", "close"]


def test_a_score_with_side_effects_is_not_retried(mock, client, journal):
    mock.script(503)
    with pytest.raises(EnvironmentFailed, match=r"out of service.*not retried"):
        client.env("none").score(0, "a")
    assert steps_in(journal) == ["step a"]


def test_only_the_named_key_is_sent(mock, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "not-for-this-endpoint")
    monkeypatch.setenv("TUTOR_KEY", "for-this-endpoint")
    with judged(mock) as keyless, judged(mock, api_key_env="TUTOR_KEY") as keyed:
        keyless.score(0, "")
        keyed.score(0, "")
    assert "not-for" not in json.dumps(mock.requests)
    assert mock.requests[1]["headers"]["authorization"] == "Bearer for-this-endpoint"


def test_states_follow_what_a_judge_does_and_not_where_it_is(mock, quiz, monkeypatch):
    monkeypatch.setenv("TUTOR_KEY", "key")
    with judged(mock, gives="both", base_url=f"{mock.url}/moved", api_key_env="TUTOR_KEY", timeout=99) as moved:
        assert moved.step(quiz.reset(), GOLD).rewards.total == 1.7
    for change in ({"model": "other"}, {"rubric": "Other."}, {"request": {"seed": 1}}, {"gives": "score"}):
        with judged(mock, **{"gives": "both"} | change) as changed, pytest.raises(InvalidState):
            changed.step(quiz.reset(), GOLD)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key": "secret"}, "in signals.tutor.judge: unknown setting 'api_key'. Did you mean 'api_key_env'"),
        ({"api_key_env": "secret"}, "api_key_env names is not set"),
        ({"base_url": ""}, "base_url"),
        ({"gives": "marks"}, "'marks'"),
        ({"gives": "feedback", "show_hidden": True}, "never sees the hidden value"),
        ({"request": {"stream": True}}, "cannot set 'stream'"),
    ],
)
def test_wrong_settings_are_refused(mock, settings, message):
    with pytest.raises(InvalidRequest, match=message) as caught:
        judged(mock, **settings)
    assert "secret" not in str(caught.value)


def test_a_judge_has_no_default_endpoint():
    with pytest.raises(InvalidRequest, match="missing required field `base_url`"):
        envwire.make(sample("Quiz"), runtime="inline", signals={"tutor": {"judge": {"model": "mock"}}})


def test_ground_truth_that_is_not_there_is_an_error(mock):
    with judged(mock, sample("Walk"), show_hidden=True, when="step") as env:
        with pytest.raises(EnvironmentFailed, match="gives no `hidden` value"):
            env.step(env.reset(), "a")


def test_a_judges_feedback_leads_to_the_next_attempt(mock):
    with judged(mock, options={"attempts": 2}, gives="feedback") as env:
        assert "Show your work." in env.step(env.reset(), "a guess").next_state.observation.text


def test_with_tools_a_judge_sees_the_call_and_the_gold_and_never_a_stall(mock):
    options = {"tools": ["calculator"], "max_turns": 1, "signals": mock.signals(show_hidden=True)}
    with envwire.make("python/tests.tool_environments:harsh", runtime="inline", **options) as env:
        assert env.step(env.reset(), calls(("calculator", {"expression": "1"}))).rewards.by_name("tutor") is None
        assert env.step(env.reset(), calls(("submit", {"answer": "baba"}))).rewards.by_name("tutor").reward == 0.7
    (request,) = mock.requests
    case = request["messages"][1]["content"]
    assert re.search(r'<action>\nCalls submit with {"answer": ?"baba"}\n</action>', case)
    assert "<ground_truth>\nabab\n</ground_truth>" in case
