import socket
import threading

import pytest

from envwire import InvalidRequest
from envwire.agents import AgentExecutionEngine, AnthropicPolicy, OpenAIPolicy, PolicyUnusable, TextTools
from tests.client.agents.endpoint import CUT, CUT_WITHIN_BODY, completion, endpoint, in_turn, refusal

KEY = "sk-very-secret"


def message(*blocks, stop_reason="end_turn"):
    usage = {"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 3}
    return {"content": list(blocks), "stop_reason": stop_reason, "usage": usage}


GO = {OpenAIPolicy: completion("go"), AnthropicPolicy: message({"type": "text", "text": "go"})}
both_apis = pytest.mark.parametrize("api", GO)


def play(env, policy, steps=1, **more):
    return AgentExecutionEngine(env, policy, max_steps=steps, **more).run([0])[0]


def test_openai_gets_tools_results_images_and_settings(echo):
    calls = [
        {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "[1, 2]"}},
        {"id": "c2", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}},
    ]
    answers = completion(None, "tool_calls", tool_calls=calls, reasoning_content="hm"), completion("look")
    with endpoint(in_turn(*answers, completion("\ud800", "length"))) as server:
        played = play(echo, OpenAIPolicy("m", server.url, max_tokens=5, top_k=2), steps=3, max_tokens=10)
    first, _, last = server.requests
    assert (first["model"], first["top_k"], first["tools"][0]["function"]["name"]) == ("m", 2, "add")
    assert [request["max_tokens"] for request in server.requests] == [5, 5, 4]
    broken, whole = last["messages"][3:5]
    assert (broken["tool_call_id"], "must be a JSON object" in broken["content"]) == ("c1", True)
    assert whole == {"role": "tool", "tool_call_id": "c2", "content": "{'a': 1}"}
    assert last["messages"][-1]["content"][1]["image_url"]["url"] == "data:image/png;base64,iVBORw=="
    reply = played.steps[2].model_output
    assert (played.steps[0].thought, reply.text, reply.finish_reason, reply.prompt_tokens) == ("hm", "�", "length", 10)


def test_anthropic_gets_its_own_form(echo):
    thinking = {"type": "thinking", "thinking": "hm", "signature": "s"}
    calls = [{"type": "tool_use", "id": id, "name": "add", "input": {"a": 1}} for id in ("c1", "c2")]
    answers = message(thinking, *calls), message({"type": "text", "text": "look"}), message()
    with endpoint(in_turn(*answers, message(stop_reason="max_tokens"))) as server:
        played = play(echo, AnthropicPolicy("m", server.url), steps=4)
    request = server.requests[-1]
    assert (request["system"], request["tools"][0]["name"]) == ([{"type": "text", "text": "Be brief."}], "add")
    assert [turn["role"] for turn in request["messages"]] == ["user", "assistant"] * 3 + ["user"]
    _, called, results, _, looked, silent, _ = (turn["content"] for turn in request["messages"])
    assert called == [thinking, *calls]
    assert [(block["type"], block["tool_use_id"]) for block in results] == [("tool_result", id) for id in ("c1", "c2")]
    assert looked[1] == {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}}
    assert silent[0]["text"]
    reply = played.steps[3].model_output
    assert (played.steps[0].thought, reply.finish_reason, reply.prompt_tokens) == ("hm", "length", 10)


def test_text_tools_send_a_server_only_plain_messages(echo):
    with endpoint(lambda request: completion('<tool_call>{"name": "add", "arguments": {}}</tool_call>')) as server:
        play(echo, TextTools(OpenAIPolicy("m", server.url)), steps=2)
    assert "tools" not in server.requests[1]
    assert [turn["role"] for turn in server.requests[1]["messages"]] == ["system", "user", "assistant", "user"]
    assert "<tool_response>" in server.requests[1]["messages"][-1]["content"]


@both_apis
def test_passing_faults_are_retried(countdown, api):
    with endpoint(in_turn(CUT, CUT_WITHIN_BODY, refusal(429), refusal(500), GO[api], CUT, GO[api], GO[api])) as server:
        assert play(countdown, api("m", server.url), steps=3).reward == 1


@both_apis
@pytest.mark.parametrize("answer", [refusal(503), refusal(400, "filtered"), {"choices": []}, (200, "<html>")])
def test_a_lasting_fault_fails_the_rollout(countdown, api, answer):
    with endpoint(lambda request: answer) as server:
        played = play(countdown, api("m", server.url, retries=1))
    assert (played.reward, played.failure.source, played.failure.kind) == (None, "policy", "RequestFailed")
    assert "127.0.0.1" not in played.failure.message  # It goes into reports.


@pytest.mark.parametrize(
    ("api", "answer"),
    [
        (OpenAIPolicy, completion("", tool_calls=[{"id": "\ud800", "function": {"name": "\ud800"}}])),
        (OpenAIPolicy, completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "go"}])),
        (AnthropicPolicy, message({"type": "text", "text": "\ud800"})),
        (AnthropicPolicy, message({"type": "tool_use", "id": "c", "name": "add", "input": {"a": "\ud800"}})),
    ],
)
def test_an_odd_reply_is_a_result_and_not_a_failure(echo, api, answer):
    with endpoint(lambda request: answer) as server:
        assert play(echo, api("m", server.url), steps=2).reward == 3


@both_apis
def test_requests_beyond_one_clients_share_are_under_way_together(countdown, api):
    together = threading.Barrier(40, timeout=100)
    with endpoint(lambda request: (together.wait(), GO[api])[1]) as server:
        played = AgentExecutionEngine(countdown, api("m", server.url, retries=0), max_steps=1).run([0], n=40)
    assert [each.ending for each in played] == ["max_steps"] * 40


@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 2048 tokens",
        "the request exceeds the available context size",
        "prompt is too long: 210000 tokens",
    ],
)
def test_a_full_context_ends_the_rollout_with_its_rewards(echo, said):
    with endpoint(in_turn(completion("go"), refusal(400, said))) as server:
        played = play(echo, OpenAIPolicy("m", server.url), steps=5)
    assert (played.ending, played.reward) == ("max_tokens", 1.5)


def test_a_prompt_that_fits_gets_what_room_is_left(echo):
    def answer(request):
        return refusal(400, "The maximum context length is 20") if "max_tokens" in request else completion("go")

    with endpoint(answer) as server:
        assert play(echo, OpenAIPolicy("m", server.url, max_tokens=20)).reward == 1.5


@both_apis
@pytest.mark.parametrize(("status", "advice"), [(401, "Check the key"), (404, "Check the model's name")])
def test_a_wrong_key_or_model_stops_the_run_at_once(countdown, api, status, advice):
    with endpoint(lambda request: refusal(status, f"not {KEY}")) as server:
        with pytest.raises(PolicyUnusable, match=advice) as raised:
            AgentExecutionEngine(countdown, api("m", server.url, api_key=KEY), concurrency=1).run(range(10))
    assert len(server.requests) == 1
    assert KEY in server.headers
    assert KEY not in str(raised.value)


@both_apis
def test_an_address_where_nothing_listens_stops_the_run(countdown, api):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(PolicyUnusable, match="cannot be reached"):
            play(countdown, api("m", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"))


@both_apis
def test_the_vendors_key_goes_only_where_the_vendors_variables_point(countdown, api, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID"):
        monkeypatch.setenv(f"{api.variables}_{name}", KEY)
    with endpoint(lambda request: GO[api]) as server:
        policy = api("m", server.url)
        assert play(countdown, policy).failure is play(countdown, policy).failure is None  # On two event loops.
        assert KEY not in server.headers
        monkeypatch.setenv(f"{api.variables}_BASE_URL", server.url)
        play(countdown, api("m"))
        assert KEY in server.headers


def test_wrong_settings_are_refused_before_any_request(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(InvalidRequest, match="set OPENAI_API_KEY"):
        OpenAIPolicy("m")
    with pytest.raises(InvalidRequest, match="is not a URL"):
        OpenAIPolicy("m", "localhost:8000")
