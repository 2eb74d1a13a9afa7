import math
import os

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire import Action, InvalidRequest, make
from envwire.checking import repeatability
from envwire.checking.answers import find
from envwire.checking.plays import Play, Start
from envwire.testing import Verdict, assert_passes, check
from tests.support import cli, sample

slow = pytest.mark.integration


@pytest.fixture(autouse=True)
def waits_only_for_a_clock(request, monkeypatch):
    if "Clock" not in request.node.name:
        monkeypatch.setattr(repeatability, "_let_the_clock_move", lambda since: None)


def faulty(name):
    return f"python/tests.faulty:{name}"


def case(name, rule, says, /, also=(), marks=(), **options):
    """`also` names the rules that the same fault breaks as well."""
    label = "-".join([name, *map(str, options.values())])
    return pytest.param(name, options, rule, says, also, id=label, marks=marks)


ANY_REPEAT = ("replay", "interleaving")
FAULTS = [
    case("CountsOnSelf", "purity", "stepped again later", ANY_REPEAT),
    case("AnswerOnSelf", "purity", "rewards [('correct', 1.0)], then [('correct', 0.0)]", ANY_REPEAT, slow),
    case("DrawsItsSecret", "purity", "rewards", ANY_REPEAT),
    case("PureWithGlobalRandom", "purity", "stepped again later", ANY_REPEAT, slow),
    case("ReadsClock", "purity", "reset differs", ANY_REPEAT),
    case("UnseededReset", "purity", "reset differs", ANY_REPEAT, slow),
    case("KnowsItsProcess", "replay", "step 1 differs in another process"),
    case("ShufflesInSetup", "replay", "reset differs in another process", marks=slow),
    case("ProcessInDigest", "replay", "its digest()", marks=slow),
    case("ProcessInIdentity", "replay", "another version", marks=slow),
    case("SharesClassList", "interleaving", "played in turn"),
    case("SharesModuleGenerator", "interleaving", "played in turn", marks=slow),
    case("DeniesGlobalRandom", "interleaving", "global_random"),
    case("DeniesGlobalRandom", "interleaving", "global_random", marks=slow, global_random="random"),
    case("NotReusable", "interleaving", "reusable"),
    case("ForgetsTurn", "snapshots", "step 8 differs after a snapshot at step 1", branching="copy"),
    case("SnapshotRaises", "snapshots", "replayed instead: KeyError", branching="copy"),
    case("NoRestore", "snapshots", "NotImplementedError", marks=slow, branching="copy"),
    case("ShallowCopy", "snapshots", "after a snapshot", marks=slow, branching="copy"),
    case("HoldsLock", "snapshots", "replayed instead: TypeError", marks=slow, branching="copy"),
    case("StartsThread", "snapshots", "threads", marks=slow, branching="fork"),
    case("SharesMemoryAcrossForks", "snapshots", "after a snapshot", marks=slow, branching="fork"),
    case("Pays", "finite rewards", "not finite", reward=math.nan),
    case("Pays", "finite rewards", "not finite", marks=slow, reward=-math.inf),
    case("Pays", "declared signals", "'bonus' is not in", name="bonus"),
    case("Pays", "empty answer", "earns 0.1", reward=0.1),
    case("AcceptsSubstring", "empty answer", "success", marks=slow),
    case("Trips", "junk actions", "IndexError", on="empty", marks=slow),
    case("Trips", "junk actions", r"actions ['\x00']", on="nul"),
    case("Trips", "junk actions", "UnicodeEncodeError", on="surrogate", marks=slow),
    case("Trips", "junk actions", "exit status 7", on="code"),
    case("Trips", "junk actions", "no_such_tool", on="tool", marks=slow),
    case("AlwaysFails", "ordinary play", "(task 7, seed 5, actions [])", how="last task"),
    case("AlwaysFails", "ordinary play", "exit status 3", marks=slow, how="crash"),
    case("WrongReference", "reference answer", "(task 7, seed 5, actions ['<answer>dodo</answer>'])"),
    case("HalfForReference", "reference answer", "0.5", marks=slow),
    case("ReferenceRaises", "reference answer", "KeyError", marks=slow),
    case("Leaks", "no ground truth", "'walrus' is in info['debug']['value']", where="info"),
    case("Leaks", "no ground truth", "feedback", where="feedback", marks=slow),
    case("Leaks", "no ground truth", "the observation", where="observation", marks=slow),
    case("Leaks", "no ground truth", "the observation", where="tool result", marks=slow),
    case("Leaks", "no ground truth", "an error", ("ordinary play", "junk actions"), where="error", marks=slow),
    case("Leaks", "ordinary play", "ValueError", ("junk actions",), where="exception", marks=slow),
    case("Leaks", "no ground truth", "'3' is in info", where="info", short=True, marks=slow),
    case("Leaks", "no ground truth", "'3' is in the feedback", where="feedback", short=True),
    case("LeaksReference", "no ground truth", "feedback"),
    case("LeaksReference", "no ground truth", "feedback", short=True, marks=slow),
    case("LeaksUnrepeatably", "no ground truth", "info", where="info", marks=slow),
    case("LeaksAtReset", "no ground truth", "actions []", marks=slow),
    case("LeaksWhenLost", "no ground truth", "actions ['qzx' 6 times]"),
    case("LiveLeak", "no ground truth", "info['n']"),
    case("Choices", "no ground truth", "info['gold']", tells=True, marks=slow),
]


@pytest.mark.parametrize(("name", "options", "rule", "says", "also"), FAULTS)
def test_a_fault_is_caught_by_its_rule(name, options, rule, says, also):
    report = check(faulty(name), **options)
    assert report[rule].status == "FAIL", report
    assert says in report[rule].reason
    assert {verdict.rule for verdict in report.failures} <= {rule, *also}, report


@pytest.mark.parametrize(
    ("name", "options"),
    [
        pytest.param("Riddle", {"short": True}, marks=slow),
        pytest.param("Referenced", {}, marks=slow),
        ("Choices", {}),
        ("CountsAndEchoes", {}),
        ("CountsAndEchoes", {"constant": True}),
        ("Searchable", {}),
    ],
)
def test_what_only_looks_like_a_leak_passes(name, options):
    assert assert_passes(faulty(name), **options)["no ground truth"].status == "pass"


def test_without_time_each_rule_is_tried_once_and_none_is_called_passed(tmp_path):
    report = check(faulty("CountsResets"), file=str(tmp_path / "resets"), check_budget=0)
    assert {verdict.status for verdict in report.verdicts} == {"partial", "skipped"}
    assert (report.passed, report.failures) == (False, ())
    assert report["purity"].reason == "there was time for 2 of 6 tasks, 1 of 2 episodes"
    assert report["snapshots"].reason == "there was time for 2 of 6 tasks, 1 of 8 snapshots"
    assert len((tmp_path / "resets").read_text()) <= 25


@pytest.mark.parametrize(
    ("name", "options", "rule", "status", "says"),
    [
        ("SharesClassList", {}, "interleaving", "FAIL", "played in turn"),
        ("Leaks", {"where": "observation"}, "no ground truth", "partial", "perhaps by chance, the answer 'walrus'"),
    ],
)
def test_without_time_a_fault_still_shows(name, options, rule, status, says):
    verdict = check(faulty(name), check_budget=0, **options)[rule]
    assert verdict.status == status
    assert says in verdict.reason


def test_a_hang_on_junk_is_reported_and_leaves_no_process():
    before = psutil.Process().children(recursive=True)
    report = check(faulty("Trips"), on="long", check_timeout=2)
    assert [verdict.rule for verdict in report.failures] == ["junk actions"]
    assert "did not answer in 2 s (task 0, seed 0, actions ['x' * 1000000])" in report["junk actions"].reason
    assert set(psutil.Process().children(recursive=True)) <= set(before)


@slow
def test_a_hang_that_holds_the_gil_is_waited_for_once():
    report = check(faulty("AlwaysFails"), how="hang", check_timeout=1)
    assert "StepTimeout" in report["ordinary play"].reason
    assert report["purity"] == Verdict("purity", "skipped", "ordinary play hangs")


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [("Unpromised", {}, "deterministic = False"), ("UnseededReset", {"branching": "none"}, 'branching = "none"')],
)
def test_what_is_not_promised_is_skipped(name, options, reason):
    report = assert_passes(faulty(name), **options)
    for rule in ("purity", "replay", "interleaving", "snapshots"):
        assert report[rule] == Verdict(rule, "skipped", reason)
    assert report["declared signals"].status == "skipped"
    assert report["junk actions"].status == "pass"


def test_assert_passes_raises_with_a_recipe_that_reproduces_the_fault():
    with pytest.raises(AssertionError, match=r"empty answer +FAIL: .*\(task 0, seed 0, actions \[''\]\)"):
        assert_passes(faulty("AcceptsSubstring"))
    with make(faulty("AcceptsSubstring"), runtime="inline") as env:
        assert env.step(env.reset(0, 0), "").success


def test_options_that_cannot_be_sent_are_named():
    with pytest.raises(InvalidRequest, match=r"options\['start'\] is a module"):
        check(sample("Countdown"), start=os)


def test_the_command_prints_one_rule_a_line_and_exits_with_the_verdict():
    sound, leaky = cli("check", faulty("Referenced")), cli("check", faulty("Leaks"), "-o", "where=feedback")
    assert (sound.returncode, sound.stderr, leaky.returncode, leaky.stderr) == (0, "", 1, "")
    assert len(sound.stdout.splitlines()) == len(leaky.stdout.splitlines()) == 11
    assert "reference answer  pass\n" in sound.stdout
    assert "no ground truth   FAIL: the answer 'walrus' is in the feedback of 'correct'" in leaky.stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([faulty("Riddle"), "-o", "shrot=1"], "Did you mean 'short'?"),
        ([faulty("Riddle"), "--timeout", "0"], "timeout"),
        ([faulty("Riddle"), "--budget", "nan"], "budget"),
        (["nonsense"], "is not an id"),
    ],
)
def test_the_command_explains_a_bad_request(arguments, says):
    result = cli("check", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert says in result.stderr
    assert "Traceback" not in result.stderr


@given(st.integers(0, 999), st.integers(0, 9))
def test_a_number_is_not_found_inside_another(number, digit):
    assert find(str(number), f"It is {number}.") == [6]
    assert not find(str(number), f"{digit}{number} {number}{digit} {number}.{digit} {digit},{number} -{number}")


@given(st.text())
def test_a_verdict_is_one_printable_line(text):
    failure = Play(Start(0, 0), [Action(text * 40)]).failure(text)
    assert str(Verdict("purity", "FAIL", str(failure))).isprintable()
