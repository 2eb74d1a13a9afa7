"""A sandbox made of Linux namespaces, around the Python that runs this."""

import contextlib
import ctypes
import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from envwire_adapters.sandbox import interpreter
from envwire_adapters.sandbox.backend import MIB, PYTHON_ARGUMENTS, BackendFailed, Limits
from envwire_adapters.sandbox.guest.init import ENVIRONMENT

_NOBODY = 65534
_UNUSED_USERS = range(0x7E000000, 0x7F000000)
_ADDR_NO_RANDOMIZE, _QUERY = 0x0040000, 0xFFFFFFFF

_ISOLATION = """
    --unshare-ipc --unshare-pid --unshare-net --unshare-uts --unshare-cgroup-try --hostname sandbox
    --as-pid-1 --new-session --die-with-parent
    --proc /proc --dir /dev --dev-bind /dev/null /dev/null --dev-bind /dev/urandom /dev/urandom --symlink /tmp /dev/shm
"""
_AS_USER = f"--unshare-user --uid {_NOBODY} --gid {_NOBODY} --cap-drop ALL"


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise BackendFailed("bwrap is not on the PATH")
        self._command = [program, *_ISOLATION.split(), *interpreter.mount_arguments()]
        # Before 0.7 there is no such option, and files count only against the memory limit.
        self._can_size = b"--size" in subprocess.run([program, "--help"], capture_output=True).stdout

    def exchange(self, request: bytes, limits: Limits) -> tuple[bytes, bytes]:
        command = [
            *self._command,
            # Root's processes have no cap, even in a user namespace. There the first process changes user instead.
            *([] if _is_real_root() else _AS_USER.split()),
            *(["--size", str(limits.disk_mb * MIB)] if self._can_size else []),
            *["--tmpfs", "/tmp", "--chmod", "1777", "/tmp", "--chdir", "/tmp", "--remount-ro", "/"],
            *["--setenv", "LD_LIBRARY_PATH", interpreter.LIBRARIES],
            # Processes are counted by user, so each run needs one of its own.
            *["--setenv", "SANDBOX_USER", str(secrets.choice(_UNUSED_USERS))],
            *[interpreter.EXECUTABLE, *PYTHON_ARGUMENTS],
        ]
        pipe = subprocess.PIPE
        with _fixed_addresses():
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=ENVIRONMENT, cwd="/")
        assert process.stdin
        with process, open(os.dup(process.stdin.fileno()), "wb"):  # `communicate` closes the original.
            try:
                return process.communicate(request, limits.patience)
            except subprocess.TimeoutExpired:
                raise BackendFailed(f"it did not report within {limits.patience:g} s") from None
            finally:
                process.kill()


def _is_real_root() -> bool:
    """Not the root of a user namespace, who is an ordinary user to the kernel."""
    return os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]


@contextlib.contextmanager
def _fixed_addresses() -> Iterator[None]:
    """For what this thread starts: addresses show in `repr` and decide some hashes, so they must repeat too."""
    personality = ctypes.CDLL(None).personality
    before = personality(ctypes.c_ulong(_QUERY))
    personality(before | _ADDR_NO_RANDOMIZE)
    try:
        yield
    finally:
        personality(before)
