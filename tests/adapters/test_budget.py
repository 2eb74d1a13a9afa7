import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import envwire
from envwire.errors import EnvironmentFailed, InvalidRequest
from envwire_adapters.grading.budget import OverBudget, within_budget
from tests.support import sample, serve

GOLDS = {}


def call(function, *args):
    """Being at the top level, this keeps its helper."""
    return function(*args)


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    return "done"


def gold(key):
    return GOLDS.get(key)


def graded(key):
    return gold(key)


def await_death(pid):
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)


def test_results_and_exceptions_come_back():
    assert within_budget(call, divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        within_budget(call, divmod, 7, 0)


def test_an_exception_that_does_not_pickle_keeps_its_name():
    class Local(Exception):
        pass

    def fail():
        raise Local("why")

    with pytest.raises(RuntimeError, match="Local: why"):
        within_budget(fail)


@pytest.mark.parametrize(
    "job", [(pow, 9, 9**9), (re.match, "(a+)+$", "a" * 64 + "b"), (spin, 60), (bytearray, 1 << 32)]
)
def test_a_runaway_is_stopped_and_the_next_call_works(job):
    with pytest.raises(OverBudget):
        within_budget(call, *job, seconds=0.1)
    assert within_budget(call, abs, -1) == 1


def test_waiting_is_free():
    assert within_budget(time.sleep, 0.3, seconds=0.1) is None


def test_each_call_has_a_budget_of_its_own():
    assert [within_budget(call, spin, 0.05, seconds=0.2) for _ in range(5)] == ["done"] * 5


def test_importing_is_free_but_what_follows_is_not(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text(
        "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def grade(seconds):
        import slow_to_import  # noqa: F401

        return spin(seconds)

    assert within_budget(grade, 0, seconds=0.1) == "done"
    with pytest.raises(OverBudget):
        within_budget(grade, 60, seconds=0.1)


def test_threads_get_their_own_results():
    def grade(n):
        try:
            return within_budget(call, pow, 9, 9**9 if n % 10 == 0 else n, seconds=0.1)
        except OverBudget:
            return None

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(grade, range(20))) == [9**n if n % 10 else None for n in range(20)]


def test_a_helper_is_kept():
    assert within_budget(call, os.getpid) == within_budget(call, os.getpid) != os.getpid()


def test_closures_and_globals_are_never_stale(monkeypatch):
    seen = []

    def count():
        return len(seen)

    for n in range(2):
        monkeypatch.setitem(GOLDS, "task", n)
        assert within_budget(count) == within_budget(graded, "task") == n
        seen.append(n)


def test_arguments_that_a_kept_helper_cannot_get(monkeypatch):
    within_budget(call, abs, 1)
    assert within_budget(call, bool, threading.Lock()) is True
    late = type("Late", (), {"__module__": __name__})
    monkeypatch.setitem(globals(), "Late", late)
    assert within_budget(call, isinstance, late(), late) is True


def test_a_helper_killed_from_outside_is_replaced():
    pid = within_budget(call, os.getpid)
    os.kill(pid, signal.SIGKILL)
    assert within_budget(call, os.getpid) != pid


def test_a_helper_that_keeps_dying_is_a_failure():
    with pytest.raises(EnvironmentFailed, match="keeps dying"):
        within_budget(lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_a_helper_holds_none_of_the_callers_sockets(monkeypatch):
    near, far = socket.socketpair()
    monkeypatch.setitem(GOLDS, "forces", "a new helper")
    within_budget(graded, "task")
    far.close()
    with near:
        near.settimeout(30)
        assert near.recv(1) == b""


def test_a_caller_may_be_using_grpc():
    with serve(sample("Quiz"), workers=1) as server, envwire.Client(server.address) as client:
        env = client.env(sample("Quiz"))
        for _ in range(5):
            env.reset()
            assert within_budget(time.sleep, 0.02) is None


def test_a_forked_caller_has_its_own_helper():
    helper = within_budget(call, os.getpid)
    child = os.fork()
    if child == 0:
        try:
            os._exit(within_budget(call, os.getppid) != os.getpid())
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert within_budget(call, os.getpid) == helper


KILLED_CALLER = """
import os, sys, time
from envwire_adapters.grading.budget import within_budget

def idle():
    return os.getpid()

def blocked(other):
    with open(sys.argv[1], "w") as file:
        print(other, os.getpid(), file=file)
    os.kill(os.getppid(), 9)
    time.sleep(600)

within_budget(blocked, within_budget(idle))
"""


@pytest.mark.timeout(60)
def test_helpers_die_with_their_caller(tmp_path):
    pids = tmp_path / "pids"
    assert subprocess.run([sys.executable, "-c", KILLED_CALLER, pids]).returncode == -signal.SIGKILL
    idle, blocked = map(int, pids.read_text().split())
    await_death(idle)
    await_death(blocked)


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_budget_must_be_positive(seconds):
    with pytest.raises(InvalidRequest, match="more than 0"):
        within_budget(abs, 1, seconds=seconds)
