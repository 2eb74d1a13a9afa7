import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envwire import InvalidRequest, RewardType
from envwire_adapters.grading import Grade, format_signal, grade, marked_answer, without_reasoning
from envwire_adapters.grading.extraction import action_in

CASES = Path(__file__).parent / "cases"
seeded = settings(derandomize=True, deadline=None, database=None)


def verdicts():
    """The arguments of each group in the file, and whether each of its responses is right."""
    groups = []
    for line in (CASES / "verdicts.txt").read_text(encoding="utf-8").splitlines():
        key, _, value = line.partition(" ")
        if key == "gold:":
            task, expected = {"gold": value}, {}
            groups.append(pytest.param(task, expected, id=value))
        elif key == "choices:":
            task["choices"] = value.split(" | ")
        elif key == "question:":
            task["question"] = value
        elif key in ("+", "-"):
            expected[value.replace("¶", "\n")] = Grade(correct=key == "+")
    return groups


@pytest.mark.parametrize(("task", "expected"), verdicts())
def test_verdicts(task, expected):
    assert {response: grade(response, **task) for response in expected} == expected


@pytest.mark.parametrize(
    ("response", "reply"),
    [
        ("plain", "plain"),
        ("<think>a</think>b", "b"),
        ("a</think>b", "b"),
        ("<think>a", ""),
        ("a<THINK>b</THINK>c<think>d", "a\nc"),
        ("<think>a</think>b</think>c", "c"),
    ],
)
def test_reasoning_is_dropped(response, reply):
    assert without_reasoning(response) == reply


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("<answer>\nA: 1\n####\n 2 3\n</answer>", "A: 1\n####\n 2 3"),
        (r"\boxed{\frac{1}{\sqrt{2}}} then", r"\frac{1}{\sqrt{2}}"),
        (r"\boxed{\left\{ 1 \right.}", r"\left\{ 1 \right."),
        (r"\boxed{1} \boxed{2", "1"),
        ("<answer>1</answer>\n#### 2", "2"),
        ("#### 2\n<answer>1</answer>", "1"),
        ("**Answer: 2 3**", "2 3"),
        ("Answer:\r\n1 2\r\n3 4\r\n\r\nDone", "1 2\r\n3 4"),
        ("Let me check the answer: 5", None),
        ("The answer is 5", None),
        ("##### 5", None),
        ("<answer>5", None),
    ],
)
def test_marked_answer(response, answer):
    assert marked_answer(response) == answer


@pytest.mark.parametrize(
    ("response", "action"),
    [
        ("Hm.\n**ACTION**: up", "up"),
        ("Hm. <Action>up</action>", "up"),
        ("Reaction: up", "Reaction: up"),
        ("<an action>up", "<an action>up"),
    ],
)
def test_action_in(response, action):
    assert action_in(response) == action


@pytest.mark.parametrize(
    ("response", "reward"),
    [
        ("<think>hm</think><answer>3</answer>", 1),
        ("add them</think><answer>4</answer>", 1),
        ("#### 3", 1),
        ("3", 0),
        ("<answer> </answer>", 0),
        ("<think>hm<answer>3</answer>", 0),
        ("<answer>3</answer><think>hm", 0),
        ("<think><think>a</think><answer>3</answer>", 0),
        ("a</think>b</think><answer>3</answer>", 0),
        ("<answer><answer>3</answer>", 0),
        ("<answer>3</answer></answer>", 0),
    ],
)
def test_format_needs_a_mark_and_whole_tags(response, reward):
    signal = format_signal(response, 0.2)
    assert (signal.name, signal.reward_type, signal.weight) == ("format", RewardType.FORMAT, 0.2)
    assert signal.reward == reward


def test_strict_needs_a_mark():
    assert grade("#### 5", "5", strict=True)
    assert not grade("The answer is 5", "5", strict=True)
    assert not grade("5", "5", strict=True)


def test_any_of_several_golds_is_accepted():
    assert grade("NYC", ["New York", "NYC"])
    assert not grade("York", ["New York", "NYC"])


@pytest.mark.parametrize(("gold", "choices"), [("", ()), (5, ()), ([], ()), ("ZQ-7741", ("a", "b"))])
def test_an_unusable_gold_is_refused_unquoted(gold, choices):
    with pytest.raises(InvalidRequest, match="gold answer must") as refusal:
        grade("5", gold, choices=choices)
    assert "7741" not in str(refusal.value)


def test_a_stalling_answer_is_wrong_and_the_next_is_graded_on_any_thread():
    def both():
        return grade(r"\boxed{9^{9^{9^{9}}}}", "1", budget=0.2), grade(r"\boxed{\sqrt{4}}", "2")

    with ThreadPoolExecutor(1) as pool:
        stalled, following = pool.submit(both).result()
    assert (stalled.signal.reward, stalled.info) == (0, {"grading_timeout": True})
    assert (following.signal.reward, following.info) == (1, {})


@pytest.mark.parametrize("form", ["{}", "\\text{{{}}}+1", "1+{}", "\\variable{{{}}}"])
def test_model_text_is_not_run(form, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r},'w')"
    assert not grade(f"<answer>{form.format(code)}</answer>", "x+1")
    assert not list(tmp_path.iterdir())


def test_plain_answers_need_no_sympy():
    cases = [
        ("It is $1,250.", "1250"),
        ("(C)", "C"),
        ("Cusco", "Lima"),
        ("9, 5", "4, 9"),
        ("#### 1/2", "0.5"),
    ]
    script = (
        "import json, sys; from envwire_adapters.grading import grade;"
        "print([grade(*case).correct for case in json.load(sys.stdin)], 'sympy' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=json.dumps(cases), text=True)
    assert printed.strip() == "[True, True, False, False, True] False"


def test_long_numbers_compare_exactly():
    gold = "7" * 20_000
    assert grade(f"So it is {gold}.0 in all.", gold)
    assert not grade(f"#### {gold[:-1]}8", gold)
    assert not grade("1" + "0" * 20_000 + "5", "5")
    assert not grade("#### 5." + "0" * 20_000 + "1", "5")


def test_the_word_answer_is_no_mark_however_often_it_follows():
    assert grade("#### 17\n" + "I like this answer. " * 5000, "17", strict=True)


def test_chatter_does_not_hide_the_answer():
    chatter = "I hope that helps. " * 5000
    assert grade(f"#### 17. {chatter}", "17")
    assert grade(f"{chatter}So she has 17. {chatter}", "17")


@pytest.mark.parametrize(
    "piece",
    ["9", " ", "\n", "{", "\\boxed{", "<think>", "<answer>", "#### ", "A:\n", "answer:", "1,", "$", "*"],
)
def test_a_huge_response_is_graded(piece):
    # Quadratic work on these would run into the test timeout.
    junk = piece * (300_000 // len(piece))
    for gold in ("5", "Lima", "C"):
        assert not grade(junk, gold)
        assert not grade(f"<answer>{junk}</answer>", gold)


MARKS = st.sampled_from(["{}", "<answer>{}</answer>", "\\boxed{{{}}}", "#### {}", "**Answer:** {}", "So {} eggs."])


@seeded
@given(
    st.integers(-(10**25), 10**25),
    st.integers(0, 8),
    st.sampled_from(["f", ",f"]),
    MARKS,
    st.sampled_from([1, -1]),
)
def test_a_number_equals_itself_and_not_its_neighbour(digits, places, style, mark, step):
    gold, neighbour = (Decimal(f"{value}e-{places}") for value in (digits, digits + step))
    assert grade(mark.format(format(gold, style)), f"{gold:f}")
    assert not grade(mark.format(format(neighbour, style)), f"{gold:f}")


@seeded
@given(st.lists(st.integers(-99, 99), min_size=2, max_size=6), st.randoms(use_true_random=False))
def test_parts_match_in_any_order_but_only_all_together(numbers, random):
    parts = list(map(str, numbers))
    gold = ", ".join(parts)
    random.shuffle(parts)
    assert grade(f"<answer>{', '.join(parts)}</answer>", gold)
    assert not grade(f"<answer>{', '.join(parts[1:])}</answer>", gold)


PIECES = [
    *"019 .,-/$%{}()\n\0=^AC²½٣",
    "\\frac",
    "\\boxed{",
    "or",
    "####",
    "**",
    "The answer is ",
    "e",
    "<think>",
]
JUNK = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20)


@settings(seeded, max_examples=150)
@given(JUNK, st.sampled_from(["7741", "Lima", "7741, 7742", "\\sqrt{7741}", "Z"]))
def test_junk_is_wrong_and_raises_nothing(response, gold):
    assert not grade(response, gold) or gold.lower() in response.lower()


@seeded
@given(JUNK.filter(str.strip), JUNK)
def test_reasoning_never_changes_a_verdict(gold, thought):
    assert not grade(f"<think>{thought}<answer>{gold}</answer>", gold)
    assert grade(f"<think>{thought}</think>#### 5", gold) == grade("#### 5", gold)
