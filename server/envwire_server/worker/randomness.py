"""Gives each live episode its own state of the global `random` and NumPy generators.

Their own ways to save and restore take 30 and 100 µs, as they convert 624 words one by one. Here the words are copied
as they lie in memory, in 1 µs.
"""

from __future__ import annotations

import _random
import contextlib
import ctypes
import functools
import importlib.util
import random
import struct
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol

Saved = tuple[bytes, float | None]
"""A generator's words, and the second of a pair of Gaussians if it holds one."""

_TWISTER_BYTES = struct.calcsize("624Ii")
_STANDARD: Any = random.random.__self__  # type: ignore[attr-defined]


class Twister(Hashable, Protocol):
    """A global Mersenne Twister."""

    def seeded(self, seed: int) -> Saved: ...
    def save(self) -> Saved: ...
    def restore(self, saved: Saved) -> None: ...

    def preserved(self) -> contextlib.AbstractContextManager[None]:
        """Leave it as it was, whoever has set it up and how."""


class _Standard:
    def __init__(self) -> None:
        size = _random.Random.__basicsize__ - object.__basicsize__  # All that follows the object's header.
        self._words = (ctypes.c_char * size).from_address(id(_STANDARD) + object.__basicsize__)

    def seeded(self, seed: int) -> Saved:
        random.seed(seed)
        return self.save()

    def save(self) -> Saved:
        return self._words.raw, _STANDARD.gauss_next

    def restore(self, saved: Saved) -> None:
        self._words.raw, _STANDARD.gauss_next = saved

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        saved = self.save()
        try:
            yield
        finally:
            self.restore(saved)


class _NumPy:
    def __init__(self) -> None:
        import numpy.random

        self._module: Any = numpy.random
        self.bits = numpy.random.MT19937(0)
        self._words = (ctypes.c_char * _TWISTER_BYTES).from_address(self.bits.ctypes.state_address)

    def seeded(self, seed: int) -> Saved:
        self._module.set_bit_generator(self.bits)
        self._module.seed(seed if seed < 2**32 else struct.unpack("<4I", seed.to_bytes(16, "little")))
        return self._words.raw, None

    def save(self) -> Saved:
        words, gaussian = self._words.raw, self._module.standard_normal()
        return words, gaussian if self._words.raw == words else None  # One that took no words was being held.

    def restore(self, saved: Saved) -> None:
        self._module.set_bit_generator(self.bits)  # This drops a held Gaussian.
        self._words.raw, gaussian = saved
        if gaussian is not None:
            self._module.set_state((*self._module.get_state()[:3], True, gaussian))

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        bits, state = self._module.get_bit_generator(), self._module.get_state(legacy=False)
        try:
            yield
        finally:
            self._module.set_bit_generator(bits)
            self._module.set_state(state)


_standard, _numpy = functools.cache(_Standard), functools.cache(_NumPy)


def twisters_for(global_random: bool | str) -> list[Twister]:
    twisters: list[Twister] = [_standard()] if global_random in (True, "random") else []
    if global_random in (True, "numpy") and importlib.util.find_spec("numpy"):
        twisters.append(_numpy())
    return twisters


def global_generators() -> list[object]:
    """The objects behind the modules' functions. An environment may hold them, as in `self.roll = random.randint`."""
    numpy = sys.modules.get("numpy.random")
    return [_STANDARD, numpy.normal.__self__, _numpy().bits] if numpy else [_STANDARD]


class EpisodeRandom:
    """While entered, the global generators are this episode's. With task 0 they start as after `seed(seed)`."""

    __slots__ = ("_saved",)

    def __init__(self, twisters: Sequence[Twister], task: int, seed: int) -> None:
        self._saved = [(twister, _seeded(twister, task << 64 | seed)) for twister in twisters]

    def __enter__(self) -> None:
        for twister, saved in self._saved:
            twister.restore(saved)

    def __exit__(self, *exception: object) -> None:
        self._saved = [(twister, twister.save()) for twister, _ in self._saved]


@functools.lru_cache(maxsize=16)
def _seeded(twister: Twister, seed: int) -> Saved:
    """An episode asks twice, for its constructor and for its reset, and a group's episodes share their seed."""
    return twister.seeded(seed)


@contextlib.contextmanager
def preserved(twisters: Sequence[Twister]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for twister in twisters:
            stack.enter_context(twister.preserved())
        yield
