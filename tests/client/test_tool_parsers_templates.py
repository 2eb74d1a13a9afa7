"""Calls rendered by the models' own chat templates come back as they were. TRL's wheel has the templates."""

import importlib.metadata
import json
from functools import cache

import jinja2.sandbox
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envwire import Action, Observation, Tool
from envwire.tools import FORMATS, parse_tool_calls, to_openai

TEMPLATES = {
    "hermes": "qwen2_5 qwen3 qwen3_instruct_2507 qwen3_thinking_2507 qwen3_vl",
    "qwen_xml": "qwen3_coder qwen3_coder_v2 qwen3_coder_next qwen3_5_think qwen3_5_nothink qwen3_6 qwen3_8 "
    "nemotron_3_nano nemotron_3_ultra lfm3",
    "llama3": "llama3_1 llama3_2",
    "pythonic": "lfm2_v2 lfm2_2_5_v3 lfm2_2_5_vl olmo3_instruct",
    "mistral": "mistral_7b_v0_3 mistral_nemo mistral_medium_3_5 mistral_large_4",
    "deepseek": "deepseekv3 deepseekv3_v2 deepseekv3_v5 deepseekv4_1_flash",
    "glm": "glm4moe glm4_7 glm5 glm5_3",
    "harmony": "gptoss",
}
ONE_CALL_A_TURN = {"llama3", "harmony"}
WANT_ENCODED_ARGUMENTS = {"deepseekv3", "deepseekv3_v2", "deepseekv3_v5"}
END_TOKENS = {"mistral": "</s>", "olmo3_instruct": "<|endoftext|>"}
each_template = pytest.mark.parametrize(
    ("format", "template"), [(format, name) for format, names in TEMPLATES.items() for name in names.split()]
)

QUESTION = "Where is it?"
TYPES = {"text": "string", "count": "integer", "ratio": "number", "exact": "boolean", "items": "array", "map": "object"}
PROPERTIES = {name: {"type": kind, "description": name} for name, kind in TYPES.items()}
TOOLS = [
    Tool("find", "Finds.", {"type": "object", "properties": PROPERTIES}),
    Tool("list_all", "Lists.", {"type": "object", "properties": {}}),
]
AWKWARD = [
    "",
    "007",
    "7",
    "true",
    "None",
    '"quoted"',
    "[1, 2]",
    "\n    indented\n\n",
    'it\'s "so" \\ \\n é 😀',
    "a, b) } ]",
    "</think>",
    "<think>",
    "</tool_call>",
    "</parameter> and </arg_value> and more",
    '<tool_call>{"name": "list_all", "arguments": {}}</tool_call>',
    "<tool_call>\n<function=find>\n<parameter=count>\n1\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>find<arg_key>count</arg_key><arg_value>1</arg_value></tool_call>",
    "[TOOL_CALLS]list_all[ARGS]{}",
    "```json\n{}\n```<|call|><|tool_call_end|><|im_end|>",
]

texts = st.text(max_size=20) | st.sampled_from(AWKWARD)
numbers = st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | numbers | st.text(max_size=10),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)
arguments = st.fixed_dictionaries(
    {},
    optional={
        "text": texts,
        "count": st.integers(),
        "ratio": numbers,
        "exact": st.booleans(),
        "items": st.lists(values, max_size=3),
        "map": st.dictionaries(st.text(max_size=5), values, max_size=3),
    },
)


@cache
def load(name):
    """A template, set up as `apply_chat_template` does it. Importing trl would need torch."""
    try:
        path = importlib.metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("the chat templates come from trl: pip install --no-deps trl==1.21.0")
    jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
    jinja.globals.update(raise_exception=pytest.fail, strftime_now=lambda _: "1 January 2026")
    source = path.read_text(encoding="utf-8")
    for tag in ("generation", "endgeneration"):  # These only mark the assistant's tokens.
        source = source.replace(f"{{%- {tag} -%}}", "{#- -#}")
    return jinja.from_string(source)


def render(format, template, messages, **options):
    return load(template).render(
        messages=[{"role": "user", "content": QUESTION}, *messages],
        tools=list(map(to_openai, TOOLS)),
        bos_token="",
        eos_token=END_TOKENS.get(format) or END_TOKENS.get(template, ""),
        **options,
    )


def completion(format, template, calls, **fields):
    """What the model would sample: the rendered turn, less what the prompt already holds of it."""
    encode = json.dumps if template in WANT_ENCODED_ARGUMENTS else dict
    tool_calls = [
        {"id": f"call{number:05}", "type": "function", "function": {"name": name, "arguments": encode(given)}}
        for number, (name, given) in enumerate(calls)
    ]
    turn = {"role": "assistant", "content": "", "tool_calls": tool_calls} | fields
    whole = render(format, template, [turn]).partition(QUESTION)[2]
    prompt = render(format, template, [], add_generation_prompt=True).partition(QUESTION)[2]
    if not whole.startswith(prompt):
        prompt = prompt.partition("<think>")[0]
    assert whole.startswith(prompt)
    return whole.removeprefix(prompt)


def assert_round_trip(format, template, calls, **fields):
    calls = calls[:1] if format in ONE_CALL_A_TURN else calls
    text = completion(format, template, calls, **fields)
    action = parse_tool_calls(text, format, TOOLS)
    assert [call.error for call in action.tool_calls] == [None] * len(calls), text
    # As JSON, because 1, 1.0 and True are equal in Python.
    assert json.dumps([(call.name, call.arguments) for call in action.tool_calls]) == json.dumps(calls), text
    assert parse_tool_calls(text, "auto", TOOLS) == action
    return action


def test_every_format_has_a_template():
    assert {*TEMPLATES, "auto"} == set(FORMATS)


@each_template
def test_awkward_strings_come_back(format, template):
    for text in AWKWARD:
        assert_round_trip(format, template, [("find", {"text": text, "count": 7}), ("list_all", {})])


@each_template
def test_any_arguments_come_back(format, template):
    load(template)

    @settings(derandomize=True, deadline=None, max_examples=15)
    @given(arguments)
    def check(given):
        assert_round_trip(format, template, [("find", given), ("list_all", {}), ("find", given)])

    check()


@each_template
def test_no_markup_is_left_in_the_text(format, template):
    action = assert_round_trip(format, template, [("find", {"count": 1}), ("list_all", {})], content="Looking.")
    assert action.text.replace("<think>", "").replace("</think>", "").strip() in ("Looking.", "")


@each_template
def test_a_draft_in_the_reasoning_field_is_no_call(format, template):
    draft = completion(format, template, [("list_all", {})]).rpartition("</think>")[2]
    field = "thinking" if format == "harmony" else "reasoning_content"
    assert_round_trip(format, template, [("find", {"count": 1})], **{field: f"Perhaps {draft}. No."})


@each_template
def test_a_reply_cut_anywhere_gives_no_wrong_call(format, template):
    given = {"text": "a </tool_call> b", "count": 123, "items": [1, [2]]}
    text = completion(format, template, [("find", given)])
    for length in range(len(text)):
        calls = parse_tool_calls(text[:length], format, TOOLS).tool_calls
        assert len(calls) <= 1
        assert all(call.error or (call.name, call.arguments) == ("find", given) for call in calls), text[:length]
        assert calls or "123" not in text[:length]


def test_llamas_built_in_tools():
    call = {"function": {"name": "brave_search", "arguments": {"query": "tides"}}}
    text = render("llama3", "llama3_1", [{"role": "assistant", "tool_calls": [call]}], builtin_tools=["brave_search"])
    [found] = parse_tool_calls(text.rpartition("<|end_header_id|>")[2], "llama3").tool_calls
    assert (found.name, found.arguments) == ("brave_search", {"query": "tides"})


def test_mistrals_template_accepts_the_ids():
    action = parse_tool_calls("[TOOL_CALLS]list_all[ARGS]{}", "mistral")
    observation = Observation()
    vars(observation).update(action=Action("", action.tool_calls))
    assert action.tool_calls[0].id in render("mistral", "mistral_nemo", observation.messages)
