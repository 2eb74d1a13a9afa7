"""What workers print and log, on its way to the server's standard error."""

import sys
import time

from envwire import limits
from envwire_server import logs

_BURST_BYTES = limits.MIB // 4
_BYTES_A_SECOND = 1000


class Output:
    """One pool's, at a bounded rate: an environment that prints without end fills no disk."""

    def __init__(self, pool: str, reveal: bool) -> None:
        self._pool, self._reveal = pool, reveal
        self._allowance, self._refilled = float(_BURST_BYTES), time.monotonic()
        self._notices: set[str] = set()

    def printed(self, data: bytes) -> None:
        if not self._reveal:
            self._notice("printed something, which is not shown as it may hold answers; --reveal shows it")
        elif self._admit(len(data)):
            sys.stderr.buffer.write(data)
            sys.stderr.flush()

    def logged(self, event: str, text: str) -> None:
        if self._admit(len(text)):
            logs.warn(event, f"pool {self._pool}: {text}", pool=self._pool)

    def _admit(self, size: int) -> bool:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._refilled) * _BYTES_A_SECOND, _BURST_BYTES)
        self._refilled = now
        if size > self._allowance:
            self._notice(f"prints more than {_BYTES_A_SECOND} bytes a second; the excess is dropped")
            return False
        self._allowance -= size
        return True

    def _notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.add(text)
            logs.warn("output_withheld", f"pool {self._pool} {text}", pool=self._pool)
