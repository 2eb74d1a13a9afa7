import json
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import Action, EnvironmentFailed, InvalidRequest, ToolCall
from envwire.tools import to_anthropic, to_mcp, to_openai
from envwire_adapters.toolbox import ToolError, calculator, python_tool
from tests.support import ROOT, cli, data_file, serve
from tests.tool_environments import calls

HERE = "tests.tool_environments"
quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def hermes(*pairs):
    return "\n".join(f"<tool_call>{json.dumps({'name': n, 'arguments': a})}</tool_call>" for n, a in pairs)


both_forms = pytest.mark.parametrize("write", [calls, hermes])


def results(step):
    return [(result.content, result.is_error) for result in step.next_state.observation.tool_results]


def rewards(step):
    return {signal.name: signal.reward for signal in step.rewards.signals}


def assert_valid(messages):
    """As OpenAI's API demands: each call is answered at once by one tool message, and no other is sent."""
    awaited = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == awaited.pop(0)
        else:
            assert not awaited
            awaited = [call["id"] for call in message.get("tool_calls", ())]
    assert not awaited


def inline(name, **options):
    return envwire.make(f"python/{HERE}:{name}", runtime="inline", **options)


@pytest.fixture(scope="module")
def shop_server():
    with serve(f"python/{HERE}:Shop", workers=1) as server:
        yield server


@pytest.fixture(scope="module")
def shop(shop_server):
    with envwire.Client(shop_server.address) as client:
        yield client.env(f"python/{HERE}:Shop")


@pytest.fixture(scope="module")
def gsm8k():
    catalogue = f'envs.gsm8k = {{ id = "huggingface/{data_file("gsm8k/test.jsonl")}", options.tools = ["python"] }}'
    with serve(catalogue=catalogue, workers=1) as server, envwire.Client(server.address) as client:
        yield client.env("gsm8k")


@both_forms
def test_gsm8k_is_solved_with_python_and_branches(gsm8k, write):
    assert (gsm8k.spec.branching, gsm8k.spec.deterministic) == ("pure", False)
    start = gsm8k.reset(task=0)
    assert [tool.name for tool in start.observation.tools] == ["python", "submit"]
    eggs = gsm8k.step(start, write(("python", {"code": "print(16 - 3 - 4)"})))
    assert results(eggs) == [("9", False)]
    for operation, is_right in [("*", True), ("+", False), ("*", True)]:
        worked = gsm8k.step(eggs.next_state, write(("python", {"code": f"print(9 {operation} 2)"})))
        end = gsm8k.step(worked.next_state, write(("submit", {"answer": results(worked)[0][0]})))
        assert (end.terminated, end.success, end.rewards.total) == (True, is_right, float(is_right))
        assert rewards(end) == {"correctness": is_right, "format": 1, "tool_validity": 1, "tool_efficiency": 1}
        assert_valid(end.next_state.observation.messages)
    assert gsm8k.step(eggs.next_state, "She makes <answer>18</answer>").success


def test_pythons_failures_are_results(gsm8k):
    programs = ["1 / 0", "2 + 2", "print('x' * 10**5, 'end')", "print(4)", "print(5)"]
    step = gsm8k.step(gsm8k.reset(), calls(*(("python", {"code": code}) for code in programs)))
    raised, silent, long, *_, surplus = results(step)
    assert raised[1]
    assert "ZeroDivisionError" in raised[0]
    assert "print()" in silent[0]
    assert len(long[0]) < 4200
    assert surplus[1]
    assert "calls of python" in surplus[0]


@pytest.mark.parametrize("code", ["while True: pass", "import time; time.sleep(3600)"])
def test_a_program_that_never_ends_is_a_result(code):
    with inline("harsh", tools=[python_tool(timeout=0.3)]) as env:
        seen = results(env.step(env.reset(), calls(("python", {"code": code}))))
        assert seen == [("Error: the program was stopped at its limit of 0.3 s", True)]


def test_reasoning_gym_takes_tools():
    options = {"runtime": "inline", "size": 5, "strict": True, "tools": "calculator"}
    with envwire.make("reasoning_gym/chain_sum", **options) as env:
        start = env.reset(task=2)
        problem = start.observation.text.rpartition(":")[2].strip(" =")
        worked = env.step(start, hermes(("calculator", {"expression": problem})))
        assert env.step(worked.next_state, calls(("submit", {"answer": int(results(worked)[0][0])}))).success
        assert (env.spec.num_tasks, env.spec.deterministic) == (5, True)


def test_without_tools_the_toolbox_is_not_imported():
    program = (
        "import sys, envwire; sys.modules['pydantic'] = None\n"
        "assert envwire.make('python/tests.environments:Quiz', runtime='inline').reset()\n"
        "assert not [name for name in sys.modules if 'toolbox' in name]\n"
        "envwire.make('python/tests.environments:Quiz', runtime='inline', tools=['calculator'])"
    )
    assert (
        "Install envwire[tools]"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT).stderr
    )


@both_forms
def test_a_bad_call_is_a_result_and_the_next_one_runs(shop, write):
    bad = [
        ("ad", {}),
        ("add", {}),
        ("add", {"item": "apple", "count": 0}),
        ("add", {"item": "apple", "count": True}),
        ("add", {"item": "apple", "state": []}),
        ("add", [1, 2]),
        ("add", {"item": "caviar"}),
        ("pay", {}),
    ]
    step = shop.step(shop.reset(), write(*bad, ("add", {"item": "apple"}), ("calculator", {"expression": "1"})))
    seen = results(step)
    assert [is_error for _, is_error in seen] == [True] * 8 + [False] * 2
    assert "Did you mean 'add'?" in seen[0][0]
    assert "item: Field required" in seen[1][0]
    assert seen[6][0] == "Error: we have no caviar"
    assert seen[8][0] == '["apple"]'
    assert (step.done, step.rewards.signals) == (False, ())
    end = shop.step(step.next_state, "I give up.")
    assert rewards(end) == {"correctness": 0, "tool_validity": 0.4, "tool_efficiency": 0.2}
    assert end.rewards.total == 0
    assert_valid(end.next_state.observation.messages)


def test_text_that_is_unreadable_or_only_thought(shop):
    thought = f"<think>{hermes(('add', {'item': 'bread'}))}</think>"
    step = shop.step(shop.reset(), thought + '<tool_call>{"name": </tool_call>' + hermes(("add", {"item": "apple"})))
    unreadable, added = results(step)
    assert "could not be read" in unreadable[0]
    assert added == ('["apple"]', False)
    assert step.next_state.observation.messages[-1] == {"role": "user", "content": step.next_state.observation.text}


@both_forms
def test_a_terminal_tool_ends_the_turn_and_state_branches(shop, write):
    two = shop.step(shop.reset(), write(("add", {"item": "apple", "count": 2}))).next_state
    end = shop.step(two, write(("add", {"item": "bread"}), ("pay", {}), ("add", {"item": "bread"})))
    assert (end.terminated, end.success) == (True, True)
    assert "not run" in results(end)[2][0]
    assert_valid(end.next_state.observation.messages)
    assert shop.step(two, write(("pay", {}))).success is False


@both_forms
def test_a_tool_may_return_an_image(shop, write):
    seen = shop.step(shop.reset(), write(("photo", {}))).next_state.observation
    assert seen.messages[-1]["content"][1]["image_url"]["url"] == envwire.Image(b"picture").data_url
    assert_valid(seen.messages)


@both_forms
def test_a_flood_of_calls_is_cut_off(shop, write):
    seen = results(shop.step(shop.reset(), write(*[("calculator", {"expression": "1"})] * 200)))
    assert sum(not is_error for _, is_error in seen) == 64
    assert "at most 64" in seen[-1][0]


def test_a_bug_in_a_tool_is_an_error_that_hides_its_message(shop, shop_server):
    with pytest.raises(EnvironmentFailed, match="KeyError") as raised:
        shop.step(shop.reset(), calls(("broken", {})))
    assert "ZQ-7741" not in str(raised.value) + shop_server.log()


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(max_value=100) | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
any_call = st.builds(
    ToolCall,
    id=st.text("ab", max_size=2),
    name=st.sampled_from(["add", "pay", "calculator", "photo", ""]),
    arguments=st.dictionaries(st.sampled_from(["item", "count", "expression", "self"]), json_values),
)


@quick
@given(st.lists(any_call, min_size=1, max_size=4))
def test_every_call_gets_its_result(shop, made):
    step = shop.step(shop.reset(), Action(tool_calls=made))
    assert len(results(step)) == len(made)
    assert_valid(step.next_state.observation.messages)


def test_arguments_nested_without_end_are_a_result(shop):
    nested = json.loads("[" * 600 + "]" * 600)
    assert results(shop.step(shop.reset(), calls(("add", {"item": nested}))))[0][1]


def test_running_out_of_turns_earns_nothing_even_with_a_right_cart(shop):
    step = shop.step(shop.reset(), calls(("add", {"item": "apple", "count": 2}), ("add", {"item": "bread"})))
    while not step.done:
        step = shop.step(step.next_state, calls(("calculator", {"expression": "1"})))
    assert (step.truncated, step.terminated, step.success) == (True, False, False)
    assert set(rewards(step).values()) == {0}


def test_stalling_never_outranks_a_wrong_answer_whatever_the_weights():
    weights = {"tool_validity": {"weight": 0.5}, "tool_efficiency": {"weight": 0.5}}
    with inline("harsh", tools=[f"{HERE}:double"], max_turns=1, signals=weights) as env:
        stalled = env.step(env.reset(), calls(("double", {"text": "ab"})))
        wrong = env.step(env.reset(), calls(("submit", {"answer": "ba"})))
        assert (stalled.rewards.total, wrong.rewards.total) == (-1, 0.25)


def test_a_repeated_call_lowers_efficiency(shop):
    step = shop.step(shop.reset(), calls(*[("calculator", {"expression": "1"})] * 3, ("add", {"item": "apple"})))
    assert rewards(shop.step(step.next_state, "Done."))["tool_efficiency"] == 0.5


@pytest.mark.parametrize(("name", "function", "tasks"), [("harsh", "double_later", 3), ("async_harsh", "double", 5)])
def test_your_own_questions_take_your_own_tools(name, function, tasks):
    with inline(name, tools=[f"{HERE}:{function}"]) as env:
        step = env.step(env.reset(), hermes((function, {"text": "ab"})))
        assert results(step) == [("abab", False)]
        assert [message["role"] for message in step.next_state.observation.messages[:2]] == ["system", "user"]
        assert env.step(step.next_state, "abab").success
        assert env.step(step.next_state, calls(("submit", {"answer": "abab"}))).success
        assert env.spec.num_tasks == tasks


def test_grade_gets_the_answer_without_its_reasoning():
    with envwire.make("python/tests.tool_environments:Exact", runtime="inline") as env:
        replies = ["42", "<think>41?</think>\n42\n", "<think>42"]
        assert [env.step(env.reset(), reply).success for reply in replies] == [True, True, False]


def test_a_live_environment_branches_by_replay():
    with inline("Ledger") as env:
        one = env.step(env.reset(), calls(("note", {"text": "a"}))).next_state
        for _ in range(2):
            two = env.step(one, hermes(("note", {"text": "b"})))
            assert results(two) == [("2", False)]
        end = env.step(two.next_state, "Done.")
        assert (end.rewards.total, end.success) == (0.5, None)


def test_types_become_a_schema_and_arguments_become_those_types():
    with inline("harsh", tools=[f"{HERE}:order"]) as env:
        order = env.spec.tools[0]
        properties = order.parameters["properties"]
        assert properties["ids"] == {"type": "array", "items": {"type": "integer", "minimum": 1}}
        assert properties["_weight"] == {"type": "number", "default": 1, "description": "In kg.", "exclusiveMinimum": 0}
        assert order.parameters["required"] == ["ids", "day", "size", "to"]
        exported = to_openai(order)["function"]["parameters"], to_anthropic(order)["input_schema"]
        assert [*exported, to_mcp(order)["inputSchema"]] == [order.parameters] * 3
        arguments = {"to": {"city": "Oslo"}, "schema": "b", "ids": [1], "day": "2027-01-02", "size": "small"}
        seen = results(env.step(env.reset(), calls(("order", arguments))))
        assert seen == [("([1], datetime.date(2027, 1, 2), 'SMALL', 'Oslo', 'b', 1.0)", False)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": ["calculater"]}, "Did you mean 'calculator'"),
        ({"tools": ["no_such_module:f"]}, "no module"),
        ({"tools": [f"{HERE}:untyped"]}, "needs a type annotation"),
        ({"tools": [f"{HERE}:variadic"]}, "by name"),
        ({"tools": [f"{HERE}:opaque"]}, "JSON Schema cannot describe"),
        ({"tools": [f"{HERE}:Shop"]}, "a tool is a function"),
        ({"tools": ["calculator", "calculator"]}, "two tools"),
        ({"tools": True}, "is a list"),
        ({"tools": ["calculator"], "tool_format": "hermis"}, "Did you mean 'hermes'"),
        ({"tools": ["calculator"], "max_turns": 0}, "max_turns"),
        ({"tools": ["calculator"], "attempts": 2}, "`attempts` needs"),
        ({"max_turns": 3}, "needs the option 'tools'"),
        ({"tool": ["calculator"]}, "Did you mean 'tools'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InvalidRequest, match=message):
        inline("harsh", **options)


@pytest.mark.integration
@pytest.mark.parametrize("arguments", [[f"python/{HERE}:Ledger"], ["reasoning_gym/gcd", "-o", "tools=calculator"]])
def test_envwire_check_passes(arguments):
    checked = cli("check", *arguments)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2^10 + 1", "1025"),
        ("-2**2", "-4"),
        ("1 / 3 * 3", "1"),
        ("2 / 3", "0.666666666666667"),
        ("10**30 + 1", "1" + "0" * 29 + "1"),
        (" 7 //\n2 + 7 % 2", "4"),
        ("sqrt(10**40)", "1" + "0" * 20),
        ("sqrt(2)**2", "2"),
        ("round(2.5) + round(-1.005, 2)", "1.99"),
        ("comb(52, 5) / factorial(3)", "433160"),
        ("(-1)**(10**30 + 1)", "-1"),
        ("round(1.0001**100000)", "22015"),
        ("max(1, cos(pi), log(8, 2))", "3"),
    ],
)
def test_the_calculator_calculates(expression, expected):
    assert calculator(expression) == expected


@pytest.mark.parametrize(
    "expression",
    [
        *("9**9**9", "factorial(10**9)", "comb(10**18, 10**9)", "round(1, 10**9)", "1e999", "1 << 10**9", "exp(1000)"),
        *("1 / 0", "0**-1", "sqrt(-1)", "(-8)**0.5", "sqrt()", "max(1)", "gcd(1.5, 2)", "1,000 + 1", "", "1j", "\0"),
        *("len('abc')", "__import__('os')", "(1).real", "'a' * 9", "True", "x", "-" * 999 + "x", "(" * 500),
    ],
    ids=lambda expression: ascii(expression[:20]),
)
def test_the_calculator_refuses(expression):
    with pytest.raises(ToolError):
        calculator(expression)


expressions = st.recursive(
    st.sampled_from(["0", "1", "9", "-3", "0.5", "1e308", "1e-320", "10**2000", "pi"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "//", "%", "**"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["sqrt", "factorial", "round", "log", "floor", "tan"]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["comb", "perm", "round", "lcm", "log"]), inner, inner)
    ),
    max_leaves=8,
)


@quick
@given(expressions)
def test_the_calculator_gives_a_bounded_number_or_refuses(expression):
    try:
        answer = calculator(expression)
    except ToolError:
        return
    assert abs(Fraction(answer)) < 2**10_000


def test_a_plain_question_class_takes_tools():
    with envwire.make("python/tests.environments:Quiz", runtime="inline", tools=["calculator"]) as env:
        call = ToolCall("1", "calculator", {"expression": "6 * 7"})
        state = env.step(env.reset(), Action(tool_calls=[call])).next_state
        assert state.observation.tool_results[0].content == "42"
        assert env.step(state, "ZQ-7741").success


def test_added_signals_get_the_environments_own_hidden():
    turns = []
    with inline("Shop", signals={"spy": {"function": lambda turn: turns.append(turn)}}) as env:
        env.step(env.step(env.reset(), calls(("add", {"item": "apple"}))).next_state, "Done.")
    assert [(turn.hidden, turn.next_hidden) for turn in turns] == [([], ["apple"]), (["apple"], ["apple"])]


@pytest.mark.parametrize(("reward", "weight", "stalled"), [(1, 1, 0), (-1, 1, -1), (1, -1, 1), (-1, -1, 0)])
def test_stalling_keeps_only_added_penalties(reward, weight, stalled):
    signals = {"added": {"function": lambda turn: reward, "weight": weight}}
    with inline("harsh", tools=["calculator"], max_turns=1, signals=signals) as env:
        assert rewards(env.step(env.reset(), calls(("calculator", {"expression": "1"}))))["added"] == stalled
        assert rewards(env.step(env.reset(), calls(("submit", {"answer": "ba"}))))["added"] == reward


def test_a_turns_programs_share_its_time_on_the_clock():
    sleep = ("python", {"code": "import time; time.sleep(5)"})
    with inline("harsh", tools=[python_tool(turn_seconds=0.3)]) as env:
        first, second = results(env.step(env.reset(), calls(sleep, sleep)))
    assert first[0].endswith("a turn's programs have 0.3 s together")
    assert second == ("Error: not run, as a turn's programs have 0.3 s together", True)
