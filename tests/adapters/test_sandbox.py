"""Every program here stops by itself at a modest bound, even if the sandbox were to fail."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from envwire import EnvironmentFailed, InvalidRequest
from envwire_adapters.sandbox import Run, Sandbox
from tests.docker import docker_engine  # noqa: F401
from tests.support import ROOT, eventually, is_gone

COUNT_PROCESSES = """
import os
for count in range(1, 100):
    try:
        os.fork() or os._exit(0)
    except BlockingIOError:
        break
print(count)
"""
SPIN = "import time\nwhile time.process_time() < {}: pass\n"


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.integration)])
def backend(request, monkeypatch):
    if request.param == "docker":
        engine = request.getfixturevalue("docker_engine")
        monkeypatch.setenv("DOCKER_HOST", engine.host)
        monkeypatch.setenv("ENVWIRE_SANDBOX_IMAGE", engine.image)
    return request.param


@pytest.fixture
def run(backend):
    return lambda code, stdin="", **limits: Sandbox(backend=backend, **limits).run_python(code, stdin)


def in_new_process(script, python=sys.executable, **arguments):
    command = [python, "-c", f"from envwire_adapters.sandbox import Sandbox\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, **arguments)


def test_a_run_gives_both_outputs_and_the_exit_code(run):
    code = "import sys\nprint(__name__, input())\nprint('é', file=sys.stderr)\nexit(3)"
    assert run(code, "日本\n") == Run("__main__ 日本\n", "é\n", 3)


def test_large_code_and_input_arrive_whole(run):
    assert run(f"import sys\nprint(len(sys.stdin.read()), len('{'x' * 300_000}'))", "y" * 10**6).stdout == (
        "1000000 300000\n"
    )
    assert run("print('unread')", "y" * 10**6).stdout == "unread\n"


def test_a_traceback_shows_only_the_program(run):
    failed = run("x = 0\nprint(1 / x)")
    assert failed.exit_code == 1
    assert failed.stderr.startswith('Traceback (most recent call last):\n  File "program.py", line 2, in <module>\n')
    assert "print(1 / x)" in failed.stderr


@pytest.mark.parametrize("code", ["def f(:", "\0", "\ud800 x", "import ctypes; ctypes.string_at(0)"])
def test_broken_code_is_a_result(run, code):
    assert run(code).exit_code != 0


def test_the_standard_library_works(run):
    code = """
import asyncio, decimal, hashlib, multiprocessing, sqlite3, subprocess, sys, threading, zlib
asyncio.run(asyncio.to_thread(print, "thread"))
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
subprocess.run([sys.executable, "-c", "print('child')"])
"""
    assert run(code) == Run("thread\n[1, 2]\nchild\n", "", 0)


def test_results_repeat(run, backend):
    code = "import random\nprint(set('abcdefgh'), random.random())"
    code += "\nprint(object(), hash(None))" * (backend == "bubblewrap")
    assert run(code) == run(code)


def test_nothing_of_the_host_is_there(run, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVWIRE_KEY", "marker-of-the-key")
    (tmp_path / "key").write_text("x")
    paths = [tmp_path / "key", ROOT, Path.home(), pytest.__file__]
    code = f"""
import glob, os
print([path for path in {list(map(str, paths))} if os.path.exists(path)], "marker-of" + "-the-key" in str(os.environ))
print(os.getuid() != 0, os.listdir("."))
import pytest
"""
    result = run(code)
    assert result.stdout == "[] False\nTrue []\n"
    assert "No module named 'pytest'" in result.stderr


def test_installed_packages_are_covered():
    code = "import glob, os; print(glob.glob(os.path.dirname(os.__file__) + '/*-packages/*'))"
    assert Sandbox(backend="bubblewrap").run_python(code).stdout == "[]\n"


def test_a_socket_of_the_host_is_out_of_reach(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert (
            "ConnectionRefusedError" in run(f"import socket; socket.create_connection({listener.getsockname()})").stderr
        )


def test_only_scratch_is_writable_and_it_is_capped_and_not_kept(run):
    code = """
import os
print([path for path in ("/", "/dev", os.path.dirname(os.__file__)) if os.access(path, os.W_OK)], os.listdir("."))
open("big", "wb").write(bytes(3 << 20))
"""
    for _ in range(2):
        result = run(code, disk_mb=2)
        assert result.stdout == "[] []\n"
        assert "No space left" in result.stderr


def test_cpu_time_is_capped_and_earlier_output_is_kept(run):
    result = run("print('before')\n" + SPIN.format(10), timeout=0.4)
    assert (result.timed_out, result.stdout) == (True, "before\n")


def test_cpu_time_is_added_up_over_processes(run):
    code = f"import os\nfor _ in range(10):\n    os.fork() or exec({SPIN.format(0.2)!r}) or os._exit(0)\n    os.wait()"
    assert run(code, timeout=0.5).timed_out


def test_sleep_is_capped(run):
    assert run("import time; time.sleep(30)", timeout=0.2).timed_out


def test_waiting_for_a_core_does_not_count():
    sandbox, cores = Sandbox(timeout=0.3, backend="bubblewrap"), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # The pool's threads inherit it, and their sandboxes too.
    try:
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(sandbox.run_python, [SPIN.format(0.12)] * 8)) == {Run("", "", 0)}
    finally:
        os.sched_setaffinity(0, cores)


def test_memory_is_capped_for_one_process_and_for_all(run):
    assert "MemoryError" in run("x = bytearray(200 << 20)", memory_mb=100).stderr
    brim = "import time\nx = []\ntry:\n    for _ in range(200): x.append(b'x' * 2**20)\nfinally:\n    time.sleep(0.2)"
    assert not run(f"open('file', 'wb').write(bytes(30 << 20))\n{brim}", memory_mb=100).out_of_memory
    code = "import os, time\nos.fork(), os.fork()\nx = b'x' * (60 << 20)\ntime.sleep(8)"
    assert run(code, memory_mb=100).out_of_memory


@pytest.mark.parametrize("call", ["os.memfd_create('x')", "mmap.mmap(-1, 4096)", "resource.prlimit(1, 0, (99, 99))"])
def test_ways_around_the_limits_are_closed(run, call):
    assert "not implemented" in run(f"import mmap, os, resource\n{call}").stderr


def test_processes_are_capped_for_each_run_alone(run):
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda code: run(code, processes=6), [COUNT_PROCESSES + "import time; time.sleep(0.3)"] * 3)
        assert [each.stdout for each in runs] == ["6\n"] * 3


def test_output_is_capped(run):
    assert run("print('x' * 10**7)\nexit(4)", output_bytes=10) == Run("x" * 10, "", 4, truncated=True)
    assert not run("print('x' * 9)", output_bytes=10).truncated


def test_signals_do_not_reach_the_first_process(run):
    assert run("import os\nfor number in (2, 15, 19, 9): os.kill(os.getppid(), number)\nprint('on')").stdout == "on\n"


def sleepers(name):
    return [each for each in psutil.process_iter(["name"]) if each.info["name"] == name and not is_gone(each)]


def sleeper(name):
    """Leaves a process behind, under a name by which the test finds it, then does what follows."""
    return f"""
import ctypes, os, time
ctypes.CDLL(None).prctl(15, {name.encode()})
if not os.fork():
    os.setsid()
    time.sleep(50)
"""


def test_no_process_outlives_its_run(run):
    name = f"left-{os.getpid()}"
    assert run(sleeper(name)).exit_code == 0
    eventually(lambda: not sleepers(name))


def test_no_process_outlives_a_killed_owner(backend, request):
    name = f"orphan-{os.getpid()}"
    script = f"Sandbox(50, backend={backend!r}).run_python({sleeper(name) + 'time.sleep(50)'!r})"
    with subprocess.Popen([sys.executable, "-c", f"from envwire_adapters.sandbox import Sandbox\n{script}"]) as owner:
        eventually(lambda: len(sleepers(name)) == 2)
        owner.kill()
    eventually(lambda: not sleepers(name))
    if backend == "docker":
        eventually(lambda: not request.getfixturevalue("docker_engine").containers())


def test_a_sandbox_that_is_killed_is_an_error(run):
    name = f"victim-{os.getpid()}"

    def kill_the_first_process():
        family = eventually(lambda: sleepers(name))
        next(each.parent() for each in family if each.parent() not in family).kill()

    killer = threading.Thread(target=kill_the_first_process)
    killer.start()
    with pytest.raises(EnvironmentFailed, match="sandbox failed"):
        run(sleeper(name) + "time.sleep(50)", timeout=50)
    killer.join()


def test_without_a_backend_it_says_what_to_install(tmp_path):
    result = in_new_process("Sandbox()", env={"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert "InvalidRequest" in result.stderr
    assert "apt install bubblewrap" in result.stderr
    assert "envwire[docker]" in result.stderr


@pytest.mark.integration
def test_docker_stands_in_for_a_bubblewrap_that_does_not_work(docker_engine, tmp_path):  # noqa: F811
    (tmp_path / "bwrap").symlink_to(shutil.which("false"))
    env = {"PATH": str(tmp_path), "DOCKER_HOST": docker_engine.host, "ENVWIRE_SANDBOX_IMAGE": docker_engine.image}
    assert in_new_process("print(Sandbox().backend)", env=env).stdout == "docker\n"
    assert "docker pull absent" in in_new_process("Sandbox()", env=env | {"ENVWIRE_SANDBOX_IMAGE": "absent"}).stderr


def test_the_limits_hold_for_an_ordinary_user():
    python = f"/usr/bin/python3.{sys.version_info.minor}"
    if os.getuid() != 0 or not Path(python).exists():
        pytest.skip("needs root, and a system Python of this version; a user's own run covers the rest")
    as_user = {"user": 54321, "group": 54321, "extra_groups": [], "cwd": "/"}
    as_user["env"] = {"PYTHONPATH": os.pathsep.join(path for path in sys.path if not path.startswith(sys.base_prefix))}
    if in_new_process("", python, **as_user).returncode:
        pytest.skip("other users cannot read this checkout")
    codes = [COUNT_PROCESSES, f"import os; print(os.path.exists({str(ROOT)!r}))", "open('/proc/1/fd/1', 'w')"]
    script = f"""
import json
sandbox = Sandbox(processes=5, backend="bubblewrap")
print(json.dumps([(run.stdout, run.exit_code) for run in map(sandbox.run_python, {codes!r})]))
"""
    assert json.loads(in_new_process(script, python, **as_user).stdout) == [["5\n", 0], ["False\n", 0], ["", 1]]


@pytest.mark.parametrize(
    "limits",
    [{"timeout": 0}, {"timeout": "1"}, {"timeout": float("nan")}, {"memory_mb": 8}, {"processes": 1.5}, {"disk_mb": 0}],
)
def test_a_wrong_limit_is_named(limits):
    with pytest.raises(InvalidRequest, match=next(iter(limits))):
        Sandbox(**limits)
