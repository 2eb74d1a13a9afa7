"""Gives up what namespaces alone leave to a process. None of it can be undone, and children inherit it."""

import ctypes
import errno
import os
import resource
import struct

_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 4, 22, 2
_OPEN_FILES = 128

# Pairs hold the number on x86-64, then on AArch64.
_MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
_CLONE, _MMAP, _PRLIMIT, _SOCKET = (56, 220), (9, 222), (302, 261), (41, 198)
_REFUSED = {
    # Memory that belongs to no process, and so to no limit.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    "mq_open": (240, 180),
    # The keyring is inherited from the host.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Ways into other processes, and the usual ways into the kernel.
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "syslog": (103, 116),
    "unshare": (272, 97),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
    "clone3": (435, 435),  # A filter cannot read its flags. The C library falls back on `clone`.
}
_X32_CALLS, _CLONE_NEWUSER, _MAP_SHARED_ANONYMOUS = 0x40000000, 0x10000000, 0x21
_AF_UNIX, _AF_INET, _AF_INET6 = 1, 2, 10

# Classic BPF: an instruction is (operation, how many to skip if true, how many if false, operand).
_LOAD, _AND, _EQUALS, _AT_LEAST, _HAS_BITS, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _REFUSE = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x50000 | errno.ENOSYS)
Instruction = tuple[int, int, int, int]


def confine_sandbox(user: int) -> None:
    """For the first process, before any other starts."""
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    _prctl(_PR_SET_DUMPABLE, 0)  # Closes each process's memory and descriptors to the others.
    instructions = _system_call_filter(_MACHINES.index(os.uname().machine))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    program = ctypes.create_string_buffer(struct.pack("HP", len(instructions), ctypes.addressof(code)))
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))


def limit_program(cpu_seconds: float, memory: int, processes: int | None) -> None:
    limits = {
        resource.RLIMIT_CPU: int(cpu_seconds) + 2,  # The first process stops it sooner.
        resource.RLIMIT_AS: memory,
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        resource.RLIMIT_CORE: 0,
    }
    if processes is not None:
        limits[resource.RLIMIT_NPROC] = processes
    for kind, most in limits.items():
        resource.setrlimit(kind, (most, most))


def _system_call_filter(machine: int) -> list[Instruction]:
    def check_argument(call: tuple[int, int], position: int, *checks: Instruction) -> list[Instruction]:
        """The checks fall through to refuse the call, or skip one further to allow it."""
        body = [(_LOAD, 0, 0, 16 + 8 * position), *checks, _REFUSE, _ALLOW]
        return [(_EQUALS, 0, len(body), call[machine]), *body]

    return [
        *[(_LOAD, 0, 0, 4), (_EQUALS, 1, 0, _AUDIT_ARCH[machine]), _REFUSE],
        *[(_LOAD, 0, 0, 0), (_AT_LEAST, 0, 1, _X32_CALLS), _REFUSE],
        *[each for call in _REFUSED.values() for each in ((_EQUALS, 0, 1, call[machine]), _REFUSE)],
        *check_argument(_CLONE, 0, (_HAS_BITS, 0, 1, _CLONE_NEWUSER)),
        # Such memory outlives the part of its mapping that is counted.
        *check_argument(_MMAP, 3, (_AND, 0, 0, _MAP_SHARED_ANONYMOUS), (_EQUALS, 0, 1, _MAP_SHARED_ANONYMOUS)),
        # Lowering the first process's limits would turn a wrong answer into an error.
        *check_argument(_PRLIMIT, 0, (_EQUALS, 1, 0, 0)),
        # Other families, such as vsock, reach past a network namespace.
        *check_argument(_SOCKET, 0, (_EQUALS, 3, 0, _AF_UNIX), (_EQUALS, 2, 0, _AF_INET), (_EQUALS, 1, 0, _AF_INET6)),
        _ALLOW,
    ]


def _prctl(option: int, first: int, second: int = 0) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")
