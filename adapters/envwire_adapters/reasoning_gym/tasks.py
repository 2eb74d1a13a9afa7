"""Generates a data set's items: the same in every process, and without a trace in this one."""

from __future__ import annotations

import decimal
import functools
import itertools
import random
import sys
import threading
import weakref
from typing import Any

import numpy
from reasoning_gym.cognition.number_sequences import PatternRule
from reasoning_gym.factory import DATASETS

from envwire.errors import EnvironmentFailed, InvalidRequest
from envwire_adapters.grading.budget import OverBudget, within_budget
from envwire_adapters.reasoning_gym import codeio
from envwire_adapters.reasoning_gym.fixed_hash import FixedHashProcess

Entry = dict[str, Any]
"""The library's item: `question`, `answer` and `metadata`."""

_FOLLOW_HASH_ORDER = frozenset(
    {
        "codeio",
        "intermediate_integration",
        "isomorphic_strings",
        "knight_swap",
        "polynomial_multiplication",
        "ransom_note",
        "word_ladder",
    }
)
_NEED_A_HELPER = frozenset({"bf", "list_functions", "number_sequence", "pool_matrix"})
"""They print, use a global generator, or need the library patched."""
_GENERATION_SECONDS = 20.0


class Tasks:
    """The items of one data set with one config. Call it with an index."""

    def __init__(self, name: str, config: Any) -> None:
        self.name, self.config = name, config
        try:
            self.dataset = DATASETS[name][0](config=config)
        except (AssertionError, ValueError, TypeError) as error:
            reason = str(error) or "see its config class for the allowed values"
            raise InvalidRequest(f"reasoning_gym/{name} refuses these options: {reason}") from None
        self.parts: dict[str, Any] = self.dataset.datasets if name == "composite" else {name: self.dataset}
        self.follows_hash_order = not _FOLLOW_HASH_ORDER.isdisjoint(self.parts)
        self._programs = codeio.repeatable_programs(self.parts["codeio"]) if "codeio" in self.parts else None
        self._elsewhere = FixedHashProcess(Tasks, name, config)
        self._lock = threading.Lock()
        self._cached = functools.lru_cache(maxsize=256)(self._entry)  # A trainer resets each task many times.
        self._number = next(_numbers)
        _loaded[self._number] = self

    def __reduce__(self) -> tuple[Any, ...]:
        # Loading must not be paid from a budget, so a helper uses the copy that it inherited. One that is
        # too old to have it cannot read this, and is forked anew.
        return _inherited, (self._number,)

    def __call__(self, index: int) -> Entry:
        return self._cached(index)

    def close(self) -> None:
        self._elsewhere.stop()

    def _entry(self, index: int) -> Entry:
        with self._lock:
            if self.follows_hash_order and sys.flags.hash_randomization:
                entry: Entry = self._elsewhere.call(index)
                return entry
            try:
                if (programs := self._programs) is not None:
                    # A fork for each item, as one program's leftovers could change what the next does.
                    return within_budget(
                        lambda: codeio.working_item(programs, index, functools.partial(_generate_in_helper, self)),
                        seconds=_GENERATION_SECONDS,
                    )
                if not _NEED_A_HELPER.isdisjoint(self.parts):
                    return within_budget(_generate_in_helper, self, index, seconds=_GENERATION_SECONDS)
            except OverBudget as error:
                raise EnvironmentFailed(f"generating task {index} {error}; skip this task") from None
            return _generate(self, index)


_numbers = itertools.count()
_loaded: weakref.WeakValueDictionary[int, Tasks] = weakref.WeakValueDictionary()


def _inherited(number: int) -> Tasks:
    return _loaded[number]


def _generate(tasks: Tasks, index: int) -> Entry:
    with decimal.localcontext(decimal.Context()):  # decimal_arithmetic sets the precision, and leaves it.
        entry: Entry = tasks.dataset[index]
    return entry


def _generate_in_helper(tasks: Tasks, index: int) -> Entry:
    """Runs in a helper, whose globals are nobody else's."""
    PatternRule.apply = _apply_unless_huge
    random.seed(f"{tasks.config.seed}/{index}")
    numpy.random.seed(random.getrandbits(32))
    return _generate(tasks, index)


def _apply_unless_huge(rule: Any, sequence: list[int], position: int, apply: Any = PatternRule.apply) -> Any:
    """number_sequence discards a rule whose terms pass 1,000, but first squares them without end."""
    if abs(sequence[position]) > 10**100:
        raise OverflowError
    return apply(rule, sequence, position)
