"""gRPC does not survive a fork: in a child, it hangs or crashes once the parent has used it."""

import os

from envwire.errors import EnvwireError

_used = False
inherited = False


def claim_grpc() -> None:
    """Call this before opening a channel."""
    global _used
    if inherited:
        raise EnvwireError(
            "this process was forked after its parent connected to envwire, and gRPC cannot work in it. "
            "Start it with 'spawn' or 'forkserver' instead, as in "
            "DataLoader(..., multiprocessing_context='spawn'): clients, envs and states pickle."
        )
    _used = True


def _note_fork() -> None:
    global inherited
    inherited = _used


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
