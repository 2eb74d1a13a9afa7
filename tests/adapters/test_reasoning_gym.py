import decimal
import json
import random
from contextlib import closing

import numpy
import pytest
import reasoning_gym
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import InvalidRequest
from envwire_adapters import reasoning_gym as adapter
from envwire_adapters.reasoning_gym.guards import SCREENS


def make(name, **options):
    return envwire.make(f"reasoning_gym/{name}", runtime="inline", **options)


def item(name, task=0, **options):
    return reasoning_gym.create_dataset(name, **{"seed": 42} | options)[task]


def correctness(env, answer, task=0):
    return env.score(task, f"<answer>{answer}</answer>").by_name("correctness").reward


def scored(name, entry, answers, **options):
    """With no reset, for which some data sets start a second interpreter."""
    with closing(adapter.find(name)(**options)) as env:
        steps = [env.step(entry | {"dataset": name}, envwire.Action(f"<answer>{text}</answer>")) for text in answers]
    return [step.rewards.total for step in steps]


def test_tasks_are_the_librarys_items_and_only_a_full_score_succeeds():
    with make("leg_counting", size=100, seed=7, max_animals=4) as env:
        assert (env.spec.num_tasks, env.spec.max_steps) == (100, 1)
        for task in (0, 99):
            entry = item("leg_counting", task, seed=7, max_animals=4)
            state = env.reset(task=task, seed=task)
            assert state.observation.text == entry["question"]
            right = env.step(state, f"<answer>{entry['answer']}</answer>")
            partly = env.step(state, f"<answer>-{entry['answer']}</answer>")
            assert (right.rewards.total, right.success, right.terminated) == (1.0, True, True)
            assert partly.rewards.total == len(entry["answer"]) / (len(entry["answer"]) + 1)
            assert partly.success is False
            assert state.metadata.info == right.info == {}


@pytest.mark.parametrize(
    ("response", "lenient", "strict"),
    [
        ("<answer>5</answer> no, <answer>\n100\n</answer>", 1, 1),
        (r"So \boxed{100}.", 1, 1),
        ("Answer: **100**.", 1, 1),
        ("#### 100.0", 1, 1),
        ("4 dogs have 16, so there are 100 legs.", 1, 0),
        ("100, or rather 7", 0, 0),
        ("It is not 100.", 0, 0),
        ("There are 1100 legs.", 0.75, 0),
        ("<think><answer>100</answer></think>7", 0, 0),
        ("<think>maybe 100", 0, 0),
        ("", 0, 0),
    ],
)
def test_where_the_answer_is_read(response, lenient, strict):
    assert item("leg_counting")["answer"] == "100"
    with make("leg_counting") as env, make("leg_counting", strict=True) as strict_env:
        assert env.score(0, response).total == lenient
        assert strict_env.score(0, response).total == strict


@pytest.mark.parametrize("name", ["syllogism", "sudoku", "countdown"])
def test_a_short_reply_is_the_answer(name):
    gold = item(name)["answer"]
    with make(name) as env:
        assert env.score(0, f"<think>hm</think>\n{gold}\n").total == 1
        assert env.score(0, "Let me see. " * 100 + gold).total == 0


@pytest.mark.parametrize(
    "form", [r"\boxed{\text{%s}}", "The answer is %s.", "<answer>```\n%s\n```</answer>", "So <answer>%s"]
)
def test_what_dresses_up_the_gold_costs_nothing(form):
    with make("family_relationships") as env:
        assert env.score(0, form % item("family_relationships")["answer"]).total == 1
        assert env.score(0, form % "nobody").total == 0


@pytest.mark.parametrize(
    ("premises", "answer", "is_inference"),
    [
        (["P", "(P → Q)"], "(P → Q)", False),
        (["P", "(P → Q)"], "P ∧ (P → Q)", False),
        (["P", "(P → Q)"], "(¬P \u2228 Q) ∧ ¬¬P", False),
        (["P", "(P → Q)"], "(P → Q) \u2228 R", False),
        (["P", "(P → Q)"], "P ∧ Q", True),
        (["(P → Q)", "(Q → R)"], "P → R", True),
        (["P", "Q"], "P ∧ Q", True),  # Nothing better follows.
    ],
)
def test_premises_that_are_copied_or_joined_are_no_conclusion(premises, answer, is_inference):
    task = {"premises": premises, "variables": ["P", "Q", "R"], "example_answer": "(Q ∧ Q)"}
    entry = {"answer": None, "metadata": task}
    assert reasoning_gym.get_score_answer_fn("propositional_logic")(answer, entry) == 1
    assert scored("propositional_logic", entry, [answer]) == [is_inference]


def test_an_empty_gold_takes_empty_tags_but_not_silence():
    assert item("ab", 11, seed=7)["answer"] == ""
    with make("ab", seed=7) as env:
        assert (correctness(env, "", 11), env.score(11, "").total) == (1, 0)


def test_format_counts_once_it_has_a_weight():
    with make("leg_counting", format_weight=0.25) as env:
        assert [env.score(0, text).total for text in ("<answer>7</answer>", "100")] == [0.25, 1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("leg_countin", {}, "Did you mean 'leg_counting'"),
        ("leg_counting", {"animals": 3}, "no option 'animals'.*min_animals.*format_weight"),
        ("leg_counting", {"min_animals": "3"}, "'min_animals'.*int"),
        ("leg_counting", {"min_animals": 0}, "min_animals must be positive"),
        ("leg_counting", {"size": 0}, "1 or more"),
        ("leg_counting", {"strict": "no"}, "strict"),
        ("composite", {}, "at least one"),
        ("composite", {"datasets": [{"name": "gcd", "config": {"x": 1}}]}, "gcd has no option 'x'"),
    ],
)
def test_bad_names_and_options(name, options, message):
    with pytest.raises(InvalidRequest, match=message):
        make(name, **options)


def test_options_may_be_written_as_in_toml():
    with make("time_intervals", min_date="2001-01-01", max_date="2001-12-31", task_types=["date"]) as env:
        assert "2001" in env.reset().observation.text
    entry = item("polynomial_multiplication", variables=("alpha", "beta"))
    assert scored("polynomial_multiplication", entry, [f"0 + {entry['answer']}"], variables=["alpha", "beta"]) == [1]


def test_identity_follows_what_changes_behaviour():
    def identity(**options):
        with closing(adapter.find("gcd")(**options)) as env:
            return json.dumps(env.identity())

    assert identity() == identity(seed=42) == identity(seed=None, size=500)
    assert len({identity(), identity(seed=1), identity(strict=True), identity(format_weight=1)}) == 4


@pytest.mark.parametrize("name", sorted(SCREENS))
def test_model_text_is_never_run(name, tmp_path):
    marker = tmp_path / "marker"
    code = f"open({str(marker)!r}, 'w')"
    spelled = "+".join(f"chr({ord(character)})" for character in code)
    answers = (code, f"[{code}]", f"eval({spelled})", f"sin({code!r})", f"S({spelled})")
    assert scored(name, item(name), answers) == [0] * 5
    assert not marker.exists()


@pytest.mark.parametrize("name", ["countdown", "puzzle24", "simple_integration", "intermediate_integration"])
def test_right_mathematics_in_another_form_passes_the_screen(name):
    entry = item(name)
    assert scored(name, entry, [f"({entry['answer']})"]) == [1]


def test_literals_and_other_solutions_pass_the_screen():
    with make("spiral_matrix") as env:
        assert correctness(env, [int(n) for n in item("spiral_matrix")["answer"].split()]) == 0.1
    with make("n_queens", min_remove=8, max_remove=8) as env:
        boards = item("n_queens", min_remove=8, max_remove=8)["metadata"]["valid_answers"]
        assert [correctness(env, board) for board in boards[:3]] == [1, 1, 1]


def test_sympy_does_not_do_the_task():
    task = item("simple_integration")["metadata"]
    with make("simple_integration") as env:
        assert correctness(env, f"integrate({task['integrand']}, {task['variable']})") == 0


def test_an_answer_that_stalls_the_scorer_scores_0_and_says_so():
    with make("countdown") as env:
        result = env.step(env.reset(), "<answer>9**9**9</answer>")
        assert (result.rewards.total, result.success, result.info) == (0, False, {"grading_timeout": True})
        assert correctness(env, f"({item('countdown')['answer']})") == 1


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("game_of_life_halting", lambda gold: str(gold != "True")),
        ("game_of_life_halting", lambda gold: "banana"),
        ("puzzle24", lambda gold: "6 * 4 * 1 * 1"),
        ("coin_flip", lambda gold: "0"),
        ("complex_arithmetic", lambda gold: "nan"),
        ("number_sorting", lambda gold: json.dumps(["nan"] * len(gold.split(",")))),
        ("gsm_symbolic", lambda gold: f"-{gold}"),
        ("word_sorting", lambda gold: f"{gold}, zebra"),
        ("letter_jumble", lambda gold: f"{gold} zebra"),
    ],
)
def test_wrong_answers_that_the_library_pays_in_full_earn_0(name, wrong):
    entry = item(name)
    answer = wrong(entry["answer"])
    assert reasoning_gym.get_score_answer_fn(name)(answer, entry) == pytest.approx(1)
    with make(name) as env:
        assert (correctness(env, answer), correctness(env, entry["answer"])) == (0, 1)


@pytest.mark.parametrize(
    ("numbers", "target", "answer", "solved"),
    [
        ([2, 2, 5], 10, "2*5", False),
        ([7, 2], 3, "7/2", False),
        ([7, 2], 3, "7//2", False),
        ([2, 3], 8, "2**3", False),
        ([500, 1, 1000], 500, "500 + 1/1000", False),
        ([8, 3, 8, 3], 24, "8/(3 - 8/3)", True),
        ([7, 2], 5, "-2 + 7", True),
    ],
)
def test_countdown_is_exact(numbers, target, answer, solved):
    hidden = {"dataset": "countdown", "answer": None, "metadata": {"numbers": numbers, "target": target}}
    with closing(adapter.find("countdown")()) as env:
        assert env.step(hidden, envwire.Action(answer)).success is solved


def test_a_composite_guards_each_part():
    parts = [{"name": "game_of_life_halting"}, {"name": "prime_factorization", "config": {"max_value": 50}}]
    with make("composite", datasets=parts, size=8) as env:
        hidden = [env.reveal(env.reset(task=task)) for task in range(8)]
        assert {entry["dataset"] for entry in hidden} == {"game_of_life_halting", "prime_factorization"}
        for task, entry in enumerate(hidden):
            assert (correctness(env, entry["answer"], task), correctness(env, "junk", task)) == (1, 0)


@pytest.mark.parametrize("name", ["list_functions", "pool_matrix", "decimal_arithmetic", "bf"])
def test_generating_neither_reads_nor_changes_global_state(name, capsys):
    def global_state():
        return random.getstate(), repr(numpy.random.get_state()), decimal.getcontext().prec

    questions = []
    for order in (range(15), reversed(range(15))):
        random.random()
        before = global_state()
        with make(name) as env:
            questions.append({task: env.reset(task=task).observation.text for task in order})
        assert global_state() == before
    assert questions[0] == questions[1]
    assert capsys.readouterr().out == ""


def test_a_sequence_that_the_library_squares_without_end_is_skipped():
    with make("number_sequence") as env:
        assert env.reset(task=121).observation.text.endswith(", ?")
        for task in range(30):
            assert env.reset(task=task).observation.text == item("number_sequence", task)["question"]


@pytest.mark.integration
def test_codeio_is_the_same_inline_and_in_a_worker():
    with envwire.make("reasoning_gym/codeio") as worker, make("codeio") as inline:
        forward = [worker.reset(task=task).observation.text for task in range(40)]
        assert [inline.reset(task=task).observation.text for task in reversed(range(40))] == forward[::-1]


def test_inline_and_worker_agree_on_tasks_that_follow_hash_order():
    with make("ransom_note") as inline, envwire.make("reasoning_gym/ransom_note") as worker:
        for task in range(10):
            assert inline.reset(task=task).observation.text == worker.reset(task=task).observation.text


@pytest.mark.parametrize("name", ["prime_factorization", "boxnet", "coin_flip", "simple_integration", "gcd"])
def test_any_text_gets_an_ordinary_result(name):
    with make(name) as env:
        state = env.reset()

        @settings(derandomize=True, deadline=None, max_examples=20)
        @given(st.text() | st.text('0123456789x+-/()[]{}",.: '))
        def check(text):
            for response in (text, f"<answer>{text}</answer>"):
                assert 0 <= env.step(state, response).rewards.total <= 1

        check()
