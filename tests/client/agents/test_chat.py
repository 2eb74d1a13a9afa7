import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import InvalidRequest, ToolCall
from envwire.agents import AgentExecutionEngine, ChatAgent, Reply, ToolAgent
from envwire.agents.translation import action_of, tool_call_of

CALL = '<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'


def prompts(env, replies, agent=ToolAgent, **agent_args):
    """What the model is shown before each of its replies."""
    shown = []

    async def policy(messages, tools):
        shown.append(messages)
        return replies[len(shown) - 1]

    [played] = AgentExecutionEngine(env, policy, agent, agent_args, max_steps=len(replies)).run([0])
    assert played.failure is None
    assert [step.chat_completions[:-1] for step in played.steps] == shown
    return shown


def contents(messages):
    return [message["content"] for message in messages]


def test_the_model_sees_the_environments_conversation(echo):
    state = echo.reset()
    for action in ("look", envwire.Action("so", [ToolCall("c1", "add", {"a": 1})])):
        state = echo.step(state, action).next_state
    replies = ["look", Reply("so", tool_calls=[ToolCall("c1", "add", {"a": 1})]), "end"]
    assert prompts(echo, replies)[-1] == state.observation.messages


def test_last_turns_keeps_the_opening_and_whole_exchanges(echo):
    shown = prompts(echo, ["a", "b", CALL, "d"], last_turns=2, system_prompt="Mine.")
    assert contents(shown[2]) == ["Mine.\n\nBe brief.", "Hello", "a", "a", "b", "b"]
    assert contents(shown[3]) == ["Mine.\n\nBe brief.", "Hello", "b", "b", "", "{'a': 1}"]


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("<think>hm</think>\ngo", "go"),
        ("hm</think>go", "go"),
        ("go<think>hm", "go"),
        (Reply("go", reasoning="hm"), "go"),
    ],
)
def test_reasoning_can_be_dropped(countdown, reply, kept):
    assert "hm" in json.dumps(prompts(countdown, [reply, ""])[1])
    assert prompts(countdown, [reply, ""], keep_reasoning=False)[1][1] == {"role": "assistant", "content": kept}


def test_calls_in_text_are_read_only_where_there_are_tools_and_a_tool_agent(echo, countdown):
    assert prompts(echo, [CALL, ""])[1][-1]["role"] == "tool"
    assert prompts(echo, [f"<think>{CALL}</think>", ""])[1][-1]["role"] == "user"
    assert prompts(echo, [CALL, ""], ChatAgent)[1][-1] == {"role": "user", "content": CALL}
    assert prompts(countdown, [CALL, ""])[1][1] == {"role": "assistant", "content": CALL}


def test_a_silent_environment_still_gives_the_model_a_turn(echo):
    assert prompts(echo, ["", ""])[1][-1] == {"role": "user", "content": ""}


def test_a_function_without_a_tools_parameter_finds_them_in_the_prompt(echo):
    shown = []
    AgentExecutionEngine(echo, lambda messages: shown.append(messages) or CALL * 2, max_steps=2).run([0])
    system, _, said, results = shown[1]
    assert '"minimum": 1' in system["content"]
    assert system["content"].endswith("Be brief.")
    assert said["content"].replace("\n", "") == CALL * 2
    assert results == {"role": "user", "content": "\n".join(["<tool_response>\n{'a': 1}\n</tool_response>"] * 2)}


def test_wrong_settings_are_refused():
    with pytest.raises(InvalidRequest, match="Did you mean 'hermes'"):
        ToolAgent(format="herms")
    with pytest.raises(InvalidRequest, match="last_turns"):
        ChatAgent(last_turns=0)


@pytest.mark.parametrize(
    ("arguments", "read"),
    [('{"a": 1}', {"a": 1}), ({"a": 1}, {"a": 1}), ('"{\\"a\\": 1}"', {"a": 1}), ("", {}), (None, {})]
    + [(broken, None) for broken in ("[1, 2]", '{"a":', '{"a": NaN}', '{"a": "\\ud800"}', "[" * 100_000)],
    ids=lambda value: repr(value)[:20],
)
def test_native_calls_are_read_or_marked(arguments, read):
    [call] = action_of([{"id": "c1", "function": {"name": "add", "arguments": arguments}}]).tool_calls
    assert (call.id, call.name, None if call.error else call.arguments) == ("c1", "add", read)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text('{}[]":, a1\\'))
def test_no_arguments_raise(arguments):
    call = tool_call_of({"function": {"name": "f", "arguments": arguments}})
    assert call.id
    assert isinstance(call.arguments, dict)
