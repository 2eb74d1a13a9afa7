"""A sandbox's first process: starts the program, holds it to its limits, and reports.

The kernel drops the signals that other processes send it, and kills them all when it exits.

Request, on stdin: a line of numbers, the code, and the program's input.
Report, on stdout: `ENDING EXIT_CODE STDOUT_SIZE` on a line, the program's stdout, and its stderr.
"""

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which takes 3 ms.
import builtins
import os
import select
import sys
import time

from envwire_adapters.sandbox.guest.confinement import confine_sandbox, limit_program

ENVIRONMENT = {
    "HOME": "/tmp",
    "LC_ALL": "C.UTF-8",
    "MALLOC_ARENA_MAX": "1",  # Or each thread would reserve 64 MiB of the memory limit.
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "TZ": "UTC",
}
_FILENAME = "program.py"
_POLL_SECONDS = 0.02
_SLEEP_PER_CPU_SECOND = 2
_BYTES_PER_INODE = 1024
_CHUNK = 1 << 16


def main() -> None:
    sys.path[:] = filter(None, sys.path)  # Or one process could plant a module for another to import.
    for number in (_signal.SIGINT, _signal.SIGCHLD):
        _signal.signal(number, _signal.SIG_DFL)
    user = int(os.environ.get("SANDBOX_USER", 0))
    has_own_user = "SANDBOX_USER" in os.environ
    for name in os.environ.keys() - ENVIRONMENT.keys() - {"LD_LIBRARY_PATH"}:
        del os.environ[name]
    confine_sandbox(user)

    fields = _read_line().split()
    cpu_seconds, wall_seconds = map(float, fields[:2])
    memory, total_memory, processes, output_bytes, code_size, input_size = map(int, fields[2:])
    code = _read(code_size).decode()
    (program_in, to_program), (from_out, program_out), (from_err, program_err) = os.pipe(), os.pipe(), os.pipe()
    is_set_up, set_up = os.pipe()
    if (program := os.fork()) == 0:
        # A shared user's processes are counted across sandboxes, so Docker caps them by control group.
        limit_program(cpu_seconds, memory, processes + 1 if has_own_user else None)
        for number, descriptor in enumerate((program_in, program_out, program_err)):
            os.dup2(descriptor, number)
        os.write(set_up, b".")
        os.closerange(3, set_up + 1)
        _execute(code)
        return
    for descriptor in (program_in, program_out, program_err, set_up):
        os.close(descriptor)
    if not os.read(is_set_up, 1):
        os._exit(1)

    # The input is read only after the fork, so that it is in no process's memory until that one reads it.
    streams = _Streams(to_program, _read(input_size), (from_out, from_err), output_bytes)
    ending, exit_code = _watch(program, streams, _Meter(cpu_seconds, wall_seconds, total_memory))
    out, err = streams.finish()
    sys.stdout.buffer.write(f"{ending} {exit_code} {len(out)}\n".encode() + out + err)
    sys.stdout.flush()
    os._exit(0)


def _execute(code: str) -> None:
    """Run it as `python program.py` would, but repeatably."""
    sys.argv = [_FILENAME]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    module = sys.modules["__main__"] = type(sys)("__main__")
    if "random" in code:
        __import__("random").seed(0)
    try:
        exec(compile(code, _FILENAME, "exec"), vars(module))
    except SystemExit:
        raise
    except BaseException as error:
        import linecache
        import traceback

        linecache.cache[_FILENAME] = (len(code), None, [f"{line}\n" for line in code.split("\n")], _FILENAME)
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        sys.exit(1)


class _Streams:
    """Feeds the program its input, and keeps the start of its two outputs."""

    def __init__(self, to_program: int, data: bytes, outputs: tuple[int, int], most: int) -> None:
        os.set_blocking(to_program, False)
        self._writing, self._unsent = [to_program], memoryview(data)
        self._reading, self._kept, self._most = list(outputs), {output: bytearray() for output in outputs}, most

    def pump(self) -> None:
        # Outputs close just before the program ends, so without them the wait is short.
        readable, writable, _ = select.select(
            [0, *self._reading], self._writing, [], _POLL_SECONDS if self._reading else 0.0005
        )
        if 0 in readable:  # Whoever waited for the report is gone.
            os._exit(1)
        for output in readable:
            self._collect(output)
        for descriptor in writable:
            try:
                self._unsent = self._unsent[os.write(descriptor, self._unsent[:_CHUNK]) :]
            except BrokenPipeError:
                self._unsent = self._unsent[:0]
            if not self._unsent:
                os.close(self._writing.pop())

    def finish(self) -> list[bytearray]:
        """Take what is still in the pipes. It ends even if a process that was left behind goes on writing."""
        for output, kept in self._kept.items():
            while output in self._reading and len(kept) < self._most and select.select([output], [], [], 0)[0]:
                self._collect(output)
        return list(self._kept.values())

    def _collect(self, output: int) -> None:
        if chunk := os.read(output, _CHUNK):
            self._kept[output] += chunk[: self._most - len(self._kept[output])]
        else:
            self._reading.remove(output)


class _Meter:
    """Adds up what all the program's processes use. The kernel's own limits bind only one each."""

    def __init__(self, cpu_seconds: float, wall_seconds: float, memory: int) -> None:
        self._cpu_seconds, self._memory = cpu_seconds, memory
        self._last_look = time.monotonic()
        self._deadline = self._last_look + wall_seconds
        self._slept = 0.0

    def exceeded(self) -> str | None:
        now = time.monotonic()
        if now - self._last_look < _POLL_SECONDS:
            return None
        ticks, pages, is_awake = self._processes()
        # Waiting for a core is not sleep, and neither is the time for which this process itself was held up.
        self._slept += 0 if is_awake else min(now - self._last_look, 2 * _POLL_SECONDS)
        self._last_look = now
        scratch = os.statvfs("/tmp")
        files = (scratch.f_blocks - scratch.f_bfree) * scratch.f_frsize
        files += (scratch.f_files - scratch.f_ffree) * _BYTES_PER_INODE
        if pages * os.sysconf("SC_PAGE_SIZE") + files > self._memory:
            return "memory"
        seconds = max(ticks / os.sysconf("SC_CLK_TCK"), self._slept / _SLEEP_PER_CPU_SECOND)
        return "time" if seconds > self._cpu_seconds or now > self._deadline else None

    def _processes(self) -> tuple[int, int, bool]:
        """Clock ticks of CPU, resident pages, and whether any thread wants to run. Fields are as in proc(5)."""
        ticks, pages, is_awake = sum(map(int, _stat("1")[13:15])), 0, False
        for process in filter(str.isdigit, os.listdir("/proc")):
            if process == "1":
                continue
            try:
                ticks += sum(map(int, _stat(process)[11:15]))
                threads = [_stat(f"{process}/task/{thread}") for thread in os.listdir(f"/proc/{process}/task")]
                pages += max(int(fields[21]) for fields in threads)
                is_awake |= any(fields[0] in b"RD" for fields in threads)
            except (OSError, IndexError, ValueError):  # It has just ended.
                is_awake = True
        return ticks, pages, is_awake


def _watch(program: int, streams: _Streams, meter: _Meter) -> tuple[str, int]:
    while not (limit := meter.exceeded()):
        streams.pump()
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                return "exit", os.waitstatus_to_exitcode(ended[1])
    return limit, -_signal.SIGKILL


def _stat(task: str) -> list[bytes]:
    with open(f"/proc/{task}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()


def _read_line() -> bytes:
    line = b""
    while not line.endswith(b"\n"):
        line += _read(1)
    return line


def _read(size: int) -> bytes:
    """Exactly so much of stdin. A buffer would read on into the program's input."""
    data = bytearray()
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit("the request was cut short")
    return bytes(data)
