"""A client process: runs the drivers that it is sent, and reports each end of their timed window."""

from __future__ import annotations

import contextlib
import gc
import sys
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection

from benchmarks.trial import Stage


def main(link: Connection) -> None:
    @contextlib.contextmanager
    def window() -> Iterator[None]:
        gc.collect()  # Or the window would pay for the garbage of imports and earlier trials.
        link.send(None)
        link.recv()
        began, cpu = time.perf_counter(), time.process_time()
        yield
        link.send((time.perf_counter() - began, time.process_time() - cpu))
        link.recv()

    while True:
        drive, system, address, seconds, client = link.recv()
        try:
            link.send(drive(Stage(system, address, seconds, client, window)))
        except Exception as error:
            traceback.print_exc()
            link.send(RuntimeError(repr(error)))  # The harness may be unable to import the error's own class.


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
