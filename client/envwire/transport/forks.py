"""Gives clients a fresh start in a forked process, where their threads are gone and gRPC is unusable."""

import ctypes
import os
import sys
import weakref
from typing import Any

grpc_is_inherited = False
clients: weakref.WeakSet[Any] = weakref.WeakSet()
grpc_objects: weakref.WeakSet[Any] = weakref.WeakSet()
"""Channels and streams. Those that have ended may still await the garbage collector."""


def _after_fork() -> None:
    global grpc_is_inherited
    grpc_is_inherited = "grpc" in sys.modules
    connections = [client.disown_connections() for client in clients]
    if grpc_is_inherited:
        # These are the parent's, and gRPC crashes if they are freed. A global would let go of them as Python exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([*connections, *grpc_objects]))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
