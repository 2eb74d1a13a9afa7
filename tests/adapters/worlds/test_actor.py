"""The model behind a simulated user, a judge or an oracle."""

import pytest

from envwire import Action, EnvironmentFailed, InvalidRequest, Tool, ToolCall, Unavailable
from envwire_adapters.actor import Actor
from tests.adapters.worlds.support import completion, scripted


async def ask(status, reply, key=None):
    with scripted(lambda *_: (status, reply)) as endpoint:
        actor = Actor("the oracle", f"{endpoint.url}/v1", "mock", key, {"top_p": 0.5})
        try:
            return await actor.ask([{"role": "user", "content": "Hello"}], [Tool("look")]), endpoint.requests[0]
        finally:
            await actor.close()


async def test_it_reads_text_and_calls_and_sends_no_key_unasked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    said, (path, body, headers) = await ask(200, completion("<think>walrus</think> Yes", ("look", {"at": 1})))
    assert said == Action("Yes", (ToolCall("c0", "look", {"at": 1}),))
    assert (path, body["model"], body["temperature"], body["top_p"]) == ("/v1/chat/completions", "mock", 0, 0.5)
    assert body["tools"][0]["function"]["name"] == "look"
    assert "Authorization" not in headers


async def test_the_named_key_is_sent(monkeypatch):
    with pytest.raises(InvalidRequest, match="is not set"):
        await ask(200, completion("Yes"), key="ORACLE_KEY")
    monkeypatch.setenv("ORACLE_KEY", "k")
    _, (_, _, headers) = await ask(200, completion("Yes"), key="ORACLE_KEY")
    assert headers["Authorization"] == "Bearer k"


@pytest.mark.parametrize(
    ("status", "reply", "error"),
    [
        (500, "walrus", Unavailable),
        (429, "walrus", Unavailable),
        (401, "walrus", EnvironmentFailed),
        (200, {"error": "walrus"}, EnvironmentFailed),
        (200, {"choices": []}, EnvironmentFailed),
        (200, completion("<think>walrus"), EnvironmentFailed),
        (200, completion("walrus", finish_reason="length"), EnvironmentFailed),
        (200, completion(None, ("look", ["walrus"])), EnvironmentFailed),
    ],
)
async def test_a_failure_is_an_error_that_quotes_nothing(status, reply, error):
    with pytest.raises(error, match="the oracle") as raised:
        await ask(status, reply)
    assert "walrus" not in str(raised.value)
