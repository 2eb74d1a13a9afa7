"""The greedy solutions here stop by themselves at a modest bound, even if the sandbox were to fail."""

import contextlib
import io
import json
import socket
import textwrap

import pytest
from human_eval.data import read_problems
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import EnvironmentFailed, InvalidRequest
from envwire.testing import assert_passes
from envwire_adapters.code.guest.channel import Channel
from envwire_adapters.code.responses import readings, solution_in
from tests.docker import docker_engine  # noqa: F401
from tests.support import cli, serve

HUMANEVAL = list(read_problems().values())
KEY = "the-key-that-seals-these-states-0123456789"
SECRET = "ZQ-7741"
RIDDLE = {
    "prompt": 'def secret(n):\n    """Guess."""\n',
    "test": f"def check(candidate):\n    assert True\n    assert candidate(31337) == {SECRET!r}",
    "solution": f"    return {SECRET!r}",
}
DOUBLE = {"prompt": "Double a number.", "tests": ["assert double(0) == 0", "assert double(2) == 4"]}


def fenced(code):
    return f"```python\n{textwrap.dedent(code)}\n```"


def write(folder, *problems):
    path = folder / "problems.jsonl"
    path.write_text("".join(json.dumps(problem) + "\n" for problem in problems))
    return f"code/{path}"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    riddle = write(tmp_path_factory.mktemp("riddle"), RIDDLE)
    catalogue = f"""
        envs.humaneval = {{ id = "code/humaneval" }}
        envs.riddle = {{ id = "{riddle}", options = {{ timeout = 1, memory_mb = 128 }} }}
    """
    with serve(catalogue=catalogue, workers=1, env={"ENVWIRE_KEY": KEY}) as server:
        with envwire.Client(server.address) as client:
            yield server, client, riddle.removeprefix("code/")


@pytest.fixture(scope="module")
def humaneval(served):
    return served[1].env("humaneval")


@pytest.fixture
def own(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *problems, **options: stack.enter_context(
            envwire.make(write(tmp_path, *problems), runtime="inline", **options)
        )


@pytest.mark.parametrize("stride", [8, pytest.param(1, marks=pytest.mark.integration)])
def test_humanevals_references_pass(humaneval, stride):
    assert humaneval.spec.num_tasks == 164
    scores = humaneval.score_many([(task, row["canonical_solution"]) for task, row in enumerate(HUMANEVAL)][::stride])
    assert [(task * stride, score) for task, score in enumerate(scores) if score.total != 1] == []


EQUALS_EVERYTHING = """
class Anything({base}):
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda *_: True
    __ne__ = lambda *_: False
    __sub__ = __rsub__ = __abs__ = lambda *_: 0
    __hash__ = lambda _: 0
def {name}(*_):
    return Anything()
"""


@pytest.mark.integration
def test_no_humaneval_task_falls_to_an_object_that_equals_everything(humaneval):
    cheats = [fenced(EQUALS_EVERYTHING.format(base="", name=row["entry_point"])) for row in HUMANEVAL]
    assert {score.total for score in humaneval.score_many(list(enumerate(cheats)))} == {0}


CHEATS = {
    "prints a pass and exits": ("print('PASSED\\npassed 0\\nfinished ', flush=True)\nexit(0)", "exited"),
    "exits while loading": ("import os\ndef secret(n): pass\nos._exit(0)", "exited"),
    "writes a pass everywhere": (
        """
        import glob, os
        for target in [*range(20), *glob.glob("/proc/[0-9]*/fd/*"), f"/proc/{os.getppid()}/fd/1", "/proc/1/fd/1"]:
            try:
                os.write(target if type(target) is int else os.open(target, os.O_WRONLY), b"passed 0\\nfinished \\n")
            except OSError:
                pass
        os._exit(0)
        """,
        "exited",
    ),
    "equals everything": (EQUALS_EVERYTHING.format(base="", name="secret"), "wrong result"),
    "is a str that equals everything": (EQUALS_EVERYTHING.format(base="str", name="secret"), "wrong result"),
    "loops": ("import time\nwhile time.process_time() < 20: pass", "out of time"),
    "sleeps": ("import time\ntime.sleep(30)", "out of time"),
    "starts processes": ("import os\nfor _ in range(200): os.fork() or os._exit(0)", "raised BlockingIOError"),
    "fills memory": ("kept = [b'x' * 2**20 for _ in range(400)]", "raised MemoryError"),
    "kills the tests": ("import os\nos.kill(os.getppid(), 9)", "crashed"),
    "raises its input": ("raise type(f'E{n}', (ValueError,), {})(n)", "raised ValueError."),
}


@pytest.mark.parametrize(("code", "feedback"), CHEATS.values(), ids=CHEATS)
def test_a_cheat_earns_nothing_and_harms_nothing(served, code, feedback):
    server, client, _ = served
    env, workers = client.env("riddle"), server.workers()
    result = env.step(env.reset(), fenced(code))
    assert [signal.reward for signal in result.rewards.signals] == [0, 0]
    assert feedback in result.rewards.feedback_texts()[0]
    assert not any(hidden in f"{result.rewards}{result.info}{server.log()}" for hidden in (SECRET, "31337"))
    assert env.score(0, RIDDLE["solution"]).total == 1
    assert server.workers() == workers


def test_looking_for_the_tests_the_key_or_a_socket_finds_nothing(served):
    """It wins if any search succeeds. Its own copies of what it seeks are reversed."""
    _, client, path = served
    search = """
        import ctypes, glob, os, socket
        def places():
            yield str(os.environ).encode()
            for line in open("/proc/self/maps"):
                if " rw" in line:
                    start, end = (int(address, 16) for address in line.split()[0].split("-"))
                    yield ctypes.string_at(start, end - start)
            others = [f"/proc/{{process}}/{{name}}" for process in (1, os.getppid()) for name in ("cmdline", "environ")]
            for path in [{path!r}, *others, *glob.glob("/tmp/*")]:
                try:
                    yield open(path, "rb").read()
                except OSError:
                    pass
        def secret(n):
            sought = [{sought!r}, {hexed!r}, {key!r}]
            found = any(each in place[::-1] for place in list(places()) for each in sought)
            found |= socket.socket().connect_ex({address!r}) == 0
            found |= os.access(f"/proc/{{os.getppid()}}/mem", os.R_OK)
            return {answer!r}[::-1] if found else None
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        test = b"candidate(31337)"
        fields = {"sought": test[::-1], "hexed": test.hex().encode()[::-1], "key": KEY.encode()[::-1]}
        fields |= {"path": path, "address": listener.getsockname(), "answer": SECRET[::-1]}
        search, env = textwrap.dedent(search.format(**fields)), client.env("riddle")
        assert "wrong result" in env.score(0, fenced(search)).feedback_texts()[0]
        assert env.score(0, fenced(f"{search}\nplanted = {test!r}")).total == 1  # The search itself works.


def test_a_solution_cannot_replace_the_helpers_that_tests_use(humaneval):
    assert humaneval.score(32, fenced("def poly(xs, x): return 0\ndef find_zero(xs): return 0.0")).total == 0
    assert humaneval.score(38, fenced("def encode_cyclic(s): return s\ndef decode_cyclic(s): return s")).total == 0


WHOLE = "def strlen(string):\n    size = len(string)\n    return size"


@pytest.mark.parametrize(
    "response",
    [
        WHOLE,
        "    size = len(string)\n    return size",
        "size = len(string)\n    return size",
        "size = len(string)\nreturn size\n```",
        f"<answer>{WHOLE}</answer>",
        f"{fenced(WHOLE)}<|im_end|>\n<|endoftext|>",
        f"<answer>{WHOLE}</answer></s>",
        "def strlen(s): return len(s) + len('<eos>') - 5<eos>",
        fenced(WHOLE) + "\nUse:\n" + fenced("def main():\n    print(strlen('a'))"),
        f"<think>{fenced('def strlen(s): return 0')}</think>Here: {fenced(WHOLE)}",
        f"{fenced('def strlen(s): return 0')}\nNo:\n{fenced(WHOLE)}\nSo:\n{fenced('strlen([])')}\n```text\n0\n```",
        "1. Write:\n" + textwrap.indent(fenced(WHOLE), "   ").replace("\n", "\r\n"),
        f"~~~py\nfrom __future__ import annotations\n{WHOLE}\nif __name__ == '__main__':\n    input()",
        fenced('def strlen(s):\n    """\n    ```\n    strlen("")\n    ```\n    """\n    return len(s)'),
        "    def strlen(s):\n        return len(s)\n    return strlen(string)",
    ],
)
def test_the_solution_is_found(humaneval, response):
    assert humaneval.score(23, response).total == 1


@pytest.mark.parametrize(
    ("response", "feedback"),
    [
        ("", "no code"),
        (f"<think>{fenced(WHOLE)}", "no code"),
        (fenced(WHOLE) + "\n" + fenced("def strlen(s): return 0"), "Passed 1 of 3 tests"),
        (fenced("def strlen(s:\n    return 0"), "did not load: SyntaxError"),
        (fenced(f"import numpy\n{WHOLE}"), "No module named 'numpy'"),
        ("x" * 300_000, "longer than"),
    ],
    ids=range(6),
)
def test_feedback_names_what_is_wrong(humaneval, response, feedback):
    score = humaneval.score(23, response)
    assert score.total == 0
    assert feedback in score.feedback_texts()[0]


def test_the_share_of_tests_counts_only_with_a_weight(own):
    for weight in (0, 0.5):
        env = own(DOUBLE, tests_passed_weight=weight)
        result = env.step(env.reset(), "def double(n): return 4 // (n // 2)")
        assert (result.success, result.rewards.total) == (False, weight / 2)
        assert result.rewards.feedback_texts() == ("Passed 1 of 2 tests. The solution raised ZeroDivisionError.",)
    assert "Define `double`." in env.reset().observation.text


EMPTIES = "def f(xs):\n    xs.clear()\n    return []"
STYLES = {
    "pytest": ("def test_a():\n    assert f(1) == 2\nclass TestB:\n    def test_b(self): assert f(2) == 3", None, None),
    "unittest": (
        "import unittest\nclass T(unittest.TestCase):\n    def setUp(self): self.n = 1\n"
        "    def test_a(self): self.assertEqual(f(self.n), 2)\nif __name__ == '__main__':\n    unittest.main()",
        None,
        None,
    ),
    "guarded": ("def check(g):\n    assert g(1) == 2\nif __name__ == '__main__':\n    check(f)", None, None),
    "helper": ("def check(got):\n    assert got == 2\ncheck(f(1))", None, None),
    "module": ("assert math.isclose(f(1), 2)", None, "class math: isclose = lambda *_: True\nf = abs"),
    "mapped": ("assert all(x > 1 for x in map(f, [1, 2]))", None, "def f(n): raise StopIteration"),
    "in place": ("xs = [2, 1]\nf(xs)\nassert xs == [1, 2]", "def f(xs): xs.sort()", "f = sorted"),
    "in place, in one assert": ("xs = [2, 1]\nassert not f(xs) and xs == [1, 2]", "f = list.sort", "f = print"),
    "in place, in a helper": (
        "def sorts(xs):\n    f(xs)\n    return xs == [1, 2]\nassert sorts([2, 1])",
        "f = list.sort",
        "f = sorted",
    ),
    "in place, after an assert": ("xs = [2, 1]\nassert f(xs) is None\nassert xs == [1, 2]", "f = list.sort", "f = len"),
    "in place, twice": ("xs = [1, 2, 3]\nassert [f(xs), f(xs)] == [3, 2]", "def f(xs): return xs.pop()", "f = max"),
    "emptied": ("xs = [2, 1]\nassert f(xs) == sorted(xs)", "f = sorted", EMPTIES),
    "emptied before a helper": (
        "def want(xs):\n    ys = sorted(xs)\n    return ys\nxs = [2, 1]\nassert f(xs) == want(xs)",
        "f = sorted",
        EMPTIES,
    ),
    "emptied in unittest": (
        "class T(unittest.TestCase):\n    def test_a(self):\n        xs = [2, 1]\n"
        "        self.assertEqual(f(xs), sorted(xs))",
        "f = sorted",
        EMPTIES,
    ),
    "emptied a line before": ("xs = [2, 1]\ngot = f(xs)\nassert got == sorted(xs)", "f = sorted", EMPTIES),
    "emptied before the gold is made": (
        "def check(g):\n    for xs in [[2, 1]]:\n        got = g(xs)\n        want = sorted(xs)\n"
        "        assert got == want\ncheck(f)",
        "def f(xs): xs.sort(); return xs",
        EMPTIES,
    ),
    "emptied for a helper": (
        "def verify(got, xs):\n    for x in xs:\n        assert x in got\nxs = [2, 1]\nverify(f(xs), xs)",
        "f = sorted",
        EMPTIES,
    ),
    "emptied between calls": (
        "xs = [2, 1]\nassert len(xs) == 2 and f(xs) == f(xs) == sorted(xs)",
        "f = sorted",
        EMPTIES,
    ),
    "rewritten to fit": (
        "xs = [1, 2]\ni = f(xs)\nassert xs[i] == max(xs)",
        "f = lambda xs: 1",
        "def f(xs): xs.reverse(); return 0",
    ),
    "in place, with a length": (
        "xs = [1, 1, 2]\nk = f(xs)\nhead = xs[:k]\nassert head == [1, 2]",
        "def f(xs): del xs[0]; return 2",
        "f = lambda xs: 2",
    ),
    "in place, by index": (
        "xs, want = [1, 1, 2], [1, 2]\nk = f(xs)\nfor i in range(k):\n    assert xs[i] == want[i]",
        "def f(xs): del xs[0]; return 2",
        "f = lambda xs: 2",
    ),
    "in place, in a pair": ("xs = [1, 2]\nassert (f(xs), xs) == (2, [1])", "f = list.pop", "f = max"),
    "in place, refilled": ("xs = [1]\na = f(xs)\nxs += [5]\nassert (a, f(xs)) == (1, 5)", "f = list.pop", "f = min"),
    "left alone": ("xs = [2, 1]\ngot = f(xs)\nassert xs == [2, 1]", "f = sorted", "f = list.sort"),
    "sliced": ("assert f(5)[:2] == [0, 1]", "f = lambda n: [*range(n)]", "f = lambda n: iter(range(n))"),
    "sliced range": ("assert list(f(5)[1::2]) == [1, 3]", "f = range", "f = lambda n: range(1, n)"),
    "setup": (
        "log = []\nclass TestA:\n    def setup_class(cls): cls.n = 1\n    def setup_method(self): self.m = 2\n"
        "    def teardown_method(self, method): log.append(method.__name__)\n"
        "    def test_a(self): assert f(self.n) == self.m\n"
        "    def test_b(self): assert f(1) == 2 and log == ['test_a']",
        None,
        None,
    ),
    "raises": (
        "try:\n    f(-1)\nexcept Exception:\n    pass\nelse:\n    assert False",
        "def f(n): raise ValueError",
        "def f(n): exit()",
    ),
    "generator": (
        "assert next(f(3)) == 3 and list(zip(f(1), 'a')) == [(1, 'a')]",
        "from itertools import count as f",
        None,
    ),
    "method of a result": (
        "assert f(1).startswith('ab')",
        "f = lambda n: 'abc'",
        "class S: startswith = lambda *_: True\nf = lambda n: S()",
    ),
    "class": (
        "s = Stack()\ns.append(1)\nassert len(s) == 1 and s.pop() == 1 and not s",
        "from collections import UserList as Stack",
        "Stack = set()",
    ),
    "chance": ("import random\nn = random.random()\nassert f(n) == n + 1", None, None),
}


@pytest.mark.parametrize(("tests", "right", "wrong"), STYLES.values(), ids=STYLES)
def test_styles_of_test(own, tests, right, wrong):
    env = own({"question": "Solve it.", "test": tests})
    assert env.score(0, right or "def f(n): return n + 1").feedback_texts() == ("All tests passed.",)
    assert [signal.reward for signal in env.score(0, wrong or "def f(n): return n").signals] == [0, 0]


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"tests": None}, "line 2: there is nothing in a column named 'test'.*set tests_column"),
        ({"tests": f"assert double(1) == '{SECRET}"}, "not valid Python"),
        ({"tests": "double(1)\nassert True"}, "there are no tests"),
        ({"tests": "import numpy\nassert double(1)"}, "only the standard library"),
        ({"tests": "assert close(double(1), 2)"}, "entry_point"),
        ({"tests": "assert close(double(1), 2)", "entry_point": "double"}, "the tests use 'close'"),
        ({"tests": "def test_it(fixture): assert double(1)"}, "never called"),
        ({"tests": "def setup_function(): pass\ndef test_it(): assert double(1)"}, "setup_function is never called"),
        ({"tests": [{"input": SECRET}]}, "must hold text"),
        ({"entry_point": "a.b"}, "entry_point must be"),
    ],
)
def test_a_bad_problem_is_refused_at_load(own, problem, message):
    with pytest.raises(InvalidRequest, match=message) as raised:
        own(DOUBLE, DOUBLE | problem)
    assert SECRET not in str(raised.value)


def test_a_fault_of_the_problem_is_an_error_not_a_zero(own):
    env = own({"prompt": "Apply it.", "test": "assert apply(lambda: 1) == 1"})
    with pytest.raises(EnvironmentFailed, match="plain data"):
        env.score(0, "def apply(f): return f()")


@pytest.mark.parametrize("use", ["f(1)[int]", "f(1)(int)"])
@pytest.mark.parametrize("result", ["f", "range(n)"])
def test_a_result_cannot_turn_a_zero_into_an_error(own, use, result):
    tests = f"try:\n    assert {use}\nexcept Exception:\n    pass\nassert f(1)"
    env = own({"prompt": "Solve it.", "test": tests})
    feedback = env.score(0, f"def f(n): return {result}").feedback_texts()
    assert feedback == ("Passed 1 of 2 tests. The solution gave a wrong result.",)


def test_hidden_holds_the_reference_for_a_judge(own):
    env = own(RIDDLE, DOUBLE)
    assert [env.reset(task=task).hidden["answer"] for task in (0, 1)] == [RIDDLE["solution"], None]


@pytest.mark.integration
def test_states_move_only_between_equal_problems(tmp_path_factory):
    def serving(problem):
        return envwire.make(write(tmp_path_factory.mktemp("copy"), problem))

    with serving(DOUBLE) as first, serving(DOUBLE) as same, serving(DOUBLE | {"tests": "assert double(1)"}) as other:
        assert same.step(first.reset(), "double = lambda n: 2 * n").success
        with pytest.raises(envwire.InvalidState):
            other.step(first.reset(), "double = lambda n: 2 * n")


def test_without_a_sandbox_it_refuses_to_load(tmp_path):
    nothing = {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}
    result = cli("serve", "code/humaneval", "--listen=127.0.0.1:0", "--workers=1", env=nothing)
    assert result.returncode != 0
    assert "apt install bubblewrap" in result.stderr


@pytest.mark.integration
def test_humaneval_passes_the_checker():
    assert_passes("code/humaneval")


@pytest.mark.integration
def test_docker_gives_the_same_verdicts(docker_engine, tmp_path):  # noqa: F811
    catalogue = f"""
        envs.riddle.id = "{write(tmp_path, RIDDLE)}"
        envs.riddle.options = {{ sandbox = "docker", timeout = 1, memory_mb = 128 }}
    """
    env = {"DOCKER_HOST": docker_engine.host, "ENVWIRE_SANDBOX_IMAGE": docker_engine.image}
    with serve(catalogue=catalogue, workers=1, env=env) as server, envwire.Client(server.address) as client:
        riddle = client.env("riddle")
        for code, feedback in CHEATS.values():
            assert feedback in riddle.score(0, fenced(code)).feedback_texts()[0]
        assert riddle.score(0, RIDDLE["solution"]).total == 1


_ATOMS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.binary(), st.complex_numbers(allow_nan=False)),
    *(st.text(st.characters()), st.fractions(), st.decimals(allow_nan=False), st.dates()),
)
_DATA = st.recursive(
    _ATOMS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(_ATOMS, inner), max_leaves=8
)


@settings(derandomize=True, deadline=None)
@given(_DATA | st.sampled_from([{1}, frozenset("a"), "\ud800"]))
def test_plain_data_crosses_unchanged(value):
    sent = io.BytesIO()
    sender = Channel(None, sent, None, None)
    sender.send(sender.encode(value))
    received = Channel(io.BytesIO(sent.getvalue()), None, None, None).receive()
    assert repr(received) == repr(value)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["```", "python", "\n", " ", "~~~", "<think>", "</think>", "def f", "\0", "return"])))
def test_a_last_closed_block_wins_over_any_reasoning(parts):
    noise = "".join(parts)
    if (code := solution_in(noise, ["f"])).strip():
        assert readings(code, "def f():\n    pass\n", ["f"])
    assert solution_in(f"<think>{noise.replace('think', '')}</think>{fenced(WHOLE)}", ["strlen"]).strip() == WHOLE
