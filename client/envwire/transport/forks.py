"""Gives clients a fresh start in a forked process, where their threads are gone and gRPC is unusable."""

import os
import sys
import weakref
from typing import Any

grpc_is_inherited = False
clients: weakref.WeakSet[Any] = weakref.WeakSet()
_inherited: list[object] = []  # Never closed, as they are the parent's.


def _after_fork() -> None:
    global grpc_is_inherited
    grpc_is_inherited = "grpc" in sys.modules
    _inherited.extend(client.disown_connections() for client in clients)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
