"""Gives clients a fresh start in a forked process, where their threads are gone and gRPC is unusable."""

import ctypes
import os
import sys
import weakref
from typing import Any

grpc_is_inherited = False
clients: weakref.WeakSet[Any] = weakref.WeakSet()


def _after_fork() -> None:
    global grpc_is_inherited
    grpc_is_inherited = "grpc" in sys.modules
    if inherited := [connection for client in clients for connection in client.disown_connections()]:
        # They are the parent's, and gRPC crashes if they are freed. A global would let go of them as Python exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
