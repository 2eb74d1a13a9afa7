"""How a gateway and a worker talk.

- A socket carries batches of calls to the worker, each call under a ticket, and a bell back.
- A pipe carries lists of (ticket, reply) as they are finished. The gateway does not wake for them: it reads the
  pipe when the bell ends a batch, and on a timer. So replies travel in bulk, yet need not wait for a slow call.
- A shared board says which call is running, even while that call holds the GIL.
"""

from __future__ import annotations

import mmap
import os

import msgpack

from envwire import limits

# The tickets of the pipe's records that are not replies.
LOADED, LOG, COUNTS = -1, -2, -3
NOBODY = 0

# The board's cells: the running ticket, a count that rises with any other progress, a count that is 0 only while
# there can be no lease, then the withdrawn tickets.
RUNNING, PULSE, LEASES, _WITHDRAWN = range(4)
_WITHDRAWN_CELLS = 16_384
BOARD_BYTES = 8 * (_WITHDRAWN + _WITHDRAWN_CELLS)

PIPE_BYTES = 256 * 1024


def open_board(descriptor: int) -> memoryview:
    return memoryview(mmap.mmap(descriptor, BOARD_BYTES)).cast("q")


def withdrawal_cell(ticket: int) -> int:
    """The cell that holds this ticket once its call is not wanted. A collision only wastes work."""
    return _WITHDRAWN + ticket % _WITHDRAWN_CELLS


class Inbox:
    """The records that have come in on a descriptor."""

    _buffer = memoryview(bytearray(PIPE_BYTES))  # A fresh one for each read would cost page faults.

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.records = msgpack.Unpacker(max_buffer_size=2 * limits.MESSAGE_BYTES, read_size=PIPE_BYTES, use_list=False)

    def read(self) -> bool:
        """Returns False at the end of the file."""
        size = os.readv(self._descriptor, [self._buffer])
        self.records.feed(self._buffer[:size])
        return size > 0
