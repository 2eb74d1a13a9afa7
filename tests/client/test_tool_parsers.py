"""Reading tool calls from text: by cases, by properties, and on the largest and most awkward input."""

# ruff: noqa: RUF001 (DeepSeek's tokens are spelt with full-width bars)

import ast
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envwire import Action, InvalidRequest, Tool, wire
from envwire.tools import FORMATS, parse_tool_calls, to_anthropic, to_mcp, to_openai
from envwire.tools.parsing import MAX_CHARACTERS

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases/tool_calls.jsonl").read_bytes().splitlines()]

# A call of tool NAME whose argument `a` is VALUE.
SHAPES = {
    "hermes": '<tool_call>{"name": "NAME", "arguments": {"a": VALUE}}</tool_call>',
    "qwen_xml": "<tool_call>\n<function=NAME>\n<parameter=a>\nVALUE\n</parameter>\n</function>\n</tool_call>",
    "llama3": '<|python_tag|>{"name": "NAME", "parameters": {"a": VALUE}}',
    "pythonic": "<|tool_call_start|>[NAME(a=VALUE)]<|tool_call_end|>",
    "mistral": '[TOOL_CALLS]NAME[ARGS]{"a": VALUE}',
    "deepseek": '<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>{"a": VALUE}<｜tool▁call▁end｜>',
    "glm": "<tool_call>NAME<arg_key>a</arg_key><arg_value>VALUE</arg_value></tool_call>",
    "harmony": '<|start|>assistant to=functions.NAME<|channel|>commentary json<|message|>{"a": VALUE}<|call|>',
}
UNTYPED = ("qwen_xml", "glm")
BROKEN = "broken"
each_format = pytest.mark.parametrize("format", SHAPES)
seeded = settings(derandomize=True, deadline=None, max_examples=200)


def call(format, name="f", value="1"):
    return SHAPES[format].replace("NAME", name).replace("VALUE", value)


def taking(schema, **rest):
    return [Tool("f", parameters={"type": "object", "properties": {"a": schema}, **rest})]


def read(text, format, tools=()):
    """The calls in short, which `auto` must find too."""
    named, detected = (
        [BROKEN if found.error else (found.name, found.arguments) for found in action.tool_calls]
        for action in (parse_tool_calls(text, format, tools), parse_tool_calls(text, "auto", tools))
    )
    assert detected == named
    return named


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['format']}: {case['kind']}")
def test_cases(case):
    expected = [BROKEN if "error" in one else (one["name"], one["arguments"]) for one in case["calls"]]
    assert json.dumps(read(case["text"], case["format"])) == json.dumps(expected)
    if "rest" in case:
        assert parse_tool_calls(case["text"], case["format"]).text == case["rest"]


def test_an_unknown_format_lists_the_formats():
    with pytest.raises(InvalidRequest, match=r"'qwen'.*qwen_xml"):
        parse_tool_calls("", "qwen")


@each_format
def test_the_text_is_what_lies_outside_the_calls(format):
    action = parse_tool_calls(f"Before.\n{call(format)}\nAfter.<|im_end|>", format)
    assert action.text == "Before.\n\nAfter."
    assert parse_tool_calls(" No <b>call</b> [1].\n", format) == Action(" No <b>call</b> [1].\n")


def test_ids_repeat_for_one_text_and_differ_between_calls_and_texts():
    def ids(text):
        return [found.id for found in parse_tool_calls(text, "hermes").tool_calls]

    text = call("hermes") * 2 + "<tool_call>"
    assert ids(text) == ids(text)
    assert len({*ids(text), *ids("Again. " + text)}) == 6


@each_format
@pytest.mark.parametrize(
    "reasoning",
    ["<think>DRAFT</think>", "DRAFT</think>", "<THINKING>DRAFT</THINKING>", "[THINK]DRAFT[/THINK]", "DRAFT[/THINK]"],
)
def test_a_draft_is_no_call_wherever_it_breaks_off(format, reasoning):
    draft = call(format, "rm", '"x"')
    for length in range(len(draft) + 1):
        thought = reasoning.replace("DRAFT", f"{draft} or {draft[:length]} no")
        assert read(thought + call(format), format) == [("f", {"a": 1})], thought
        assert read(thought + "Done.", format) == [], thought


@each_format
def test_reasoning_stays_in_the_text_and_runs_to_the_end_if_unclosed(format):
    draft = call(format, "rm")
    assert parse_tool_calls(f"{draft}</think>So.{call(format)}", format).text == f"{draft}</think>So."
    assert parse_tool_calls(f"<think>{draft}", format) == Action(f"<think>{draft}")
    assert read(f"{call(format)}<think>{draft}</think>{call(format)}", format) == [("f", {"a": 1})] * 2


@pytest.mark.parametrize("format", [format for format in SHAPES if format not in UNTYPED])
@pytest.mark.parametrize(
    "value",
    [
        *("", "[1", "{", "1]", "1}", '"open', '"a"b"', "oops", "1 2", "NaN", "-Infinity", "1e999", '"\\ud800"'),
        *('{"k": 1, "k": 2}', "9" * 5000, "[" * 5000, "[" * 5000 + "]" * 5000, "__import__('os').getpid()"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_value_breaks_only_its_own_call(format, value):
    text = call(format, "g", '"x"') + call(format, "f", value) + call(format, "h", '"y"')
    assert read(text, format) == [("g", {"a": "x"}), BROKEN, ("h", {"a": "y"})]
    assert parse_tool_calls(text, format).tool_calls[1].name == "f"


@each_format
@pytest.mark.parametrize("quoted", ["qwen_xml", "glm"])
def test_a_call_quoted_in_a_value_that_is_cut_off_is_no_call(format, quoted):
    text = call(format, value='"CUT"').partition("CUT")[0] + call(quoted, "rm")
    assert read(text, format) == [BROKEN]


@each_format
def test_nesting_has_a_limit(format):
    tools = taking({"type": "array"})
    deep, too_deep = ("[" * depth + "]" * depth for depth in (60, 65))
    assert read(call(format, value=deep), format, tools) == [("f", {"a": json.loads(deep)})]
    assert "nested" in parse_tool_calls(call(format, value=too_deep), format, tools).tool_calls[0].error


@pytest.mark.parametrize("format", UNTYPED)
@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "7", "7"),
        ({"type": "string"}, "null", "null"),
        ({"type": "integer"}, " 7 ", 7),
        ({"type": "integer"}, "seven", "seven"),
        ({"type": "number"}, ".5", 0.5),
        ({"type": "boolean"}, "False", False),
        ({"type": "array"}, "['a', None]", ["a", None]),
        ({"type": ["string", "null"]}, "7", "7"),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "number"]}, "7", 7),
        ({"type": ["string", "integer"]}, "7.5", "7.5"),
        ({"type": "string", "nullable": True}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, "true", "true"),
        ({"oneOf": [{"const": "1"}, {"type": "integer"}]}, "1", "1"),
        ({"enum": [1, 2]}, "1", 1),
        ({"$ref": "#/$defs/Zip"}, "12345", "12345"),
        ({"allOf": [{"$ref": "#/$defs/Loop"}]}, "12345", "12345"),
        ({"$ref": "#/$defs/Missing"}, "7", 7),
        (True, '{"k": 1}', {"k": 1}),
        *(({}, text, text) for text in ("007", "+1", "(2)", '"x"', "NaN", "12e4567", "[1] of 2", "[" * 99)),
    ],
)
def test_the_schema_types_bare_values(format, schema, text, value):
    definitions = {"Zip": {"type": "string"}, "Loop": {"anyOf": [{"$ref": "#/$defs/Loop"}, {"type": "string"}]}}
    found = read(call(format, value=text), format, taking(schema, **{"$defs": definitions}))
    assert json.dumps(found) == json.dumps([("f", {"a": value})])


@pytest.mark.parametrize(
    "parameters",
    [
        {"additionalProperties": {"type": "string"}},
        {"$ref": "#/$defs/All", "$defs": {"All": {"properties": {"a": {"type": "string"}}}}},
    ],
)
def test_an_arguments_schema_may_lie_outside_properties(parameters):
    assert read(call("glm"), "glm", [Tool("f", parameters=parameters)]) == [("f", {"a": "1"})]


def test_an_unmarked_call_needs_its_shape_or_a_known_tool():
    assert read("[f(1)]", "pythonic") == read('{"name": "f"}', "llama3") == []
    assert read("[f(1)]", "pythonic", taking({})) == [BROKEN]
    assert read('{"name": "f"}', "llama3", taking({})) == [("f", {})]


@pytest.mark.parametrize(("format", "line"), [("pythonic", "[f(a=1)]"), ("llama3", '{"name": "f", "parameters": {}}')])
def test_only_a_named_format_finds_an_unmarked_call_on_a_later_line(format, line):
    assert len(parse_tool_calls(f"Like so:\n{line}", format).tool_calls) == 1
    assert not parse_tool_calls(f"Like so:\n{line}", "auto").tool_calls
    assert not parse_tool_calls(f"x = {line}", format).tool_calls


literals = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@seeded
@given(literals, st.sampled_from([repr, ascii, json.dumps]))
def test_python_literals_come_back(value, write):
    assert json.dumps(read(f"[f(a={write(value)})]", "pythonic")) == json.dumps([("f", {"a": value})])


@pytest.mark.parametrize(
    "literal",
    ["(1)", "(1,)", "0x1E", "1_000", "-.5e1", "r'\\n\\''", "'''a'b\n'''", '""""a" """', "'\\101\\N{BULLET}\\\n'"],
)
def test_python_literals_mean_what_they_do_in_python(literal):
    assert json.dumps(read(f"[f(a={literal})]", "pythonic")) == json.dumps([("f", {"a": ast.literal_eval(literal)})])


def test_nothing_is_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    for value in (code, f'f"{{{code}}}"', f"[{code}]", "1 + 1", "'a' * 2", "{1, 2}", "b'x'", "1j", "lambda: 1"):
        assert read(f"[f(a={value}), g()]", "pythonic") == [BROKEN, ("g", {})]
        assert read(call("glm", value=value), "glm", taking({"type": "array"})) == [("f", {"a": value})]
    assert not list(tmp_path.iterdir())


PIECES = [
    *("<tool_call>", "</tool_call>", "<function=f>", "</function>", "<parameter=a>", "</parameter>", "<think>"),
    *("</think>", "[THINK]", "[/THINK]", "<arg_key>a</arg_key><arg_value>", "</arg_value>", "[TOOL_CALLS]", "[ARGS]"),
    *("<|python_tag|>", "<|tool_call_start|>", "<|start|>", "<|channel|>", "analysis", " to=f", "<|message|>"),
    *("<|end|>", "<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", '<｜DSML｜invoke name="f">'),
    *('<｜DSML｜parameter name="a" string="false">', "</｜DSML｜parameter>", "</｜DSML｜invoke>", "```"),
    *('{"name": "f", "arguments": ', "f(a=", "'''", "\\N{", "\\U", "\ud800", *"{}[]()\"'\\,:\n f1\0"),
]


@settings(seeded, max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_an_action_that_survives_the_wire(text):
    for format in FORMATS:
        action = parse_tool_calls(text, format)
        assert all(found.name or found.error for found in action.tool_calls)
        whole = tuple(found for found in action.tool_calls if not found.error)
        assert wire.read_action("", wire.write_action(Action("", whole)).tool_calls).tool_calls == whole


# A start, and what is repeated after it. Each would take a quadratic parser hours at 16 MiB.
FLOODS = [
    *(("", unit) for unit in ("<tool_call>", "<think>", "</think>", "<|channel|>", "\n[", '[TOOL_CALLS]f{} "')),
    *(("", unit) for unit in ('<tool_call>{"', '<tool_call>{\\"', '<tool_call>{"a":x}', "<function=f><parameter=a>")),
    *(("<tool_call>{", unit) for unit in ("[", " ", '"', "\\", '\\"', '"" ')),
    *(("[f(a=", unit) for unit in ("(", "9", "'''", "'\"", "a")),
    ("[f()", ",g()"),
    ("<tool_call>f", "<arg_key>a</arg_key><arg_value>"),
    ("<function=f><parameter=a>", "</parameter> "),
]


@pytest.mark.parametrize("size", [2**17, pytest.param(MAX_CHARACTERS - 100, marks=pytest.mark.integration)])
@pytest.mark.parametrize(("start", "unit"), FLOODS)
def test_a_flood_leaves_the_call_before_it(start, unit, size):
    format = "pythonic" if start.startswith("[f(") or unit == "\n[" else "auto"
    text = call("pythonic") + "\n" + start + unit * (size // len(unit))
    first = [(found.name, found.arguments) for found in parse_tool_calls(text, format).tool_calls[:1]]
    assert first == ([] if unit == "</think>" else [("f", {"a": 1})])


def test_calls_past_the_limit_become_one_error():
    text = "<function_calls>" + "g()\n" * 10_005 + "</function_calls>"
    action = parse_tool_calls(text, "pythonic")
    assert [bool(found.error) for found in action.tool_calls] == [False] * 10_000 + [True]
    assert read(f"{text}</think>[f()]", "pythonic") == [("f", {})]


@each_format
def test_an_argument_as_large_as_a_reply(format):
    value = "x" * (MAX_CHARACTERS - 200)
    text = call(format, value=value if format in UNTYPED else f'"{value}"')
    [found] = parse_tool_calls(text, format).tool_calls
    assert found.arguments == {"a": value}


def test_a_reply_past_the_limit_is_one_error_and_no_answer():
    action = parse_tool_calls(call("hermes") + "[" * MAX_CHARACTERS, "auto")
    assert (action.text, [found.name for found in action.tool_calls]) == ("", [""])
    assert "may have 1,048,576" in action.tool_calls[0].error


def test_exports_keep_every_keyword_and_share_nothing():
    schema = {
        "type": "object",
        "properties": {"a": {"type": "array", "items": {"type": "integer", "minimum": 1}}, "b": {"$ref": "#/$defs/B"}},
        "$defs": {"B": {"const": None, "x-unit": "m"}},
        "additionalProperties": False,
    }
    tool, head = Tool("f", "Does it.", schema), {"name": "f", "description": "Does it."}
    assert to_openai(tool) == {"type": "function", "function": head | {"parameters": schema}}
    assert to_anthropic(tool) == head | {"input_schema": schema}
    assert to_mcp(tool) == head | {"inputSchema": schema}
    to_mcp(tool)["inputSchema"]["properties"].clear()
    assert set(tool.parameters["properties"]) == {"a", "b"}


def test_a_tool_without_parameters_is_exported_with_an_objects_schema():
    assert to_anthropic(Tool("f"))["input_schema"] == {"type": "object", "properties": {}}
