"""Gives each live episode its own state of the global `random` and NumPy generators.

Saving and restoring both costs over 100 µs, and most environments use neither. So an episode that has
not drawn yet keeps only its seed, and one draw after each call shows whether that is still so.
"""

from __future__ import annotations

import contextlib
import importlib.util
import random
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

_WORDS = struct.Struct("624I")  # As a tuple of ints, a Mersenne Twister's state takes ten times the room.


class Twister(Protocol):
    """A global Mersenne Twister."""

    def seed(self, seed: int) -> None: ...
    def draw(self) -> int: ...
    def save(self, undo_draws: int = 0) -> Any: ...
    def restore(self, saved: Any) -> None: ...


class _Standard:
    def seed(self, seed: int) -> None:
        random.seed(seed)

    def draw(self) -> int:
        return random.getrandbits(32)

    def save(self, undo_draws: int = 0) -> Any:
        version, state, gaussian = random.getstate()
        return version, _WORDS.pack(*state[:-1]), state[-1] - undo_draws, gaussian

    def restore(self, saved: Any) -> None:
        version, words, index, gaussian = saved
        random.setstate((version, (*_WORDS.unpack(words), index), gaussian))


class _NumPy:
    def __init__(self) -> None:
        import numpy.random

        self._module: Any = numpy.random

    def seed(self, seed: int) -> None:
        self._module.seed(seed if seed < 2**32 else struct.unpack("<4I", seed.to_bytes(16, "little")))

    def draw(self) -> int:
        return int(self._module.get_bit_generator().random_raw())

    def save(self, undo_draws: int = 0) -> Any:
        name, words, index, *gaussian = self._module.get_state()
        return name, words.tobytes(), index - undo_draws, *gaussian

    def restore(self, saved: Any) -> None:
        name, words, *rest = saved
        self._module.set_state((name, _WORDS.unpack(words), *rest))


def twisters_for(global_random: bool | str) -> list[Twister]:
    twisters: list[Twister] = [_Standard()] if global_random in (True, "random") else []
    if global_random in (True, "numpy") and importlib.util.find_spec("numpy"):
        twisters.append(_NumPy())
    return twisters


def global_generators() -> list[object]:
    """The objects behind the modules' functions. An environment may hold them, as in `self.roll = random.randint`."""
    generators: list[Any] = [random.random.__self__]  # type: ignore[attr-defined]
    if numpy := sys.modules.get("numpy.random"):
        generators += [numpy.normal.__self__, numpy.get_bit_generator()]
    return generators


class EpisodeRandom:
    """While entered, the global generators are this episode's. With task 0 they start as after `seed(seed)`."""

    __slots__ = ("_first_draws", "_saved", "_seed", "_twisters")

    def __init__(self, twisters: Sequence[Twister], task: int, seed: int) -> None:
        self._twisters, self._seed = twisters, task << 64 | seed
        self._saved: tuple[Any, ...] = (None,) * len(twisters)
        self._first_draws = []
        for twister in twisters:
            twister.seed(self._seed)
            self._first_draws.append(twister.draw())

    def __enter__(self) -> None:
        for twister, saved in zip(self._twisters, self._saved, strict=True):
            if saved is None:
                twister.seed(self._seed)
            else:
                twister.restore(saved)

    def __exit__(self, *exception: object) -> None:
        self._saved = tuple(map(_save, self._twisters, self._saved, self._first_draws))


def _save(twister: Twister, saved: Any, first_draw: int) -> Any:
    if saved is not None:
        return twister.save()
    return None if twister.draw() == first_draw else twister.save(undo_draws=1)


@contextlib.contextmanager
def preserved(twisters: Sequence[Twister]) -> Iterator[None]:
    saved = [twister.save() for twister in twisters]
    try:
        yield
    finally:
        for twister, state in zip(twisters, saved, strict=True):
            twister.restore(state)
