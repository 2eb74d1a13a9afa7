"""A signal from the user's own reward function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, SupportsFloat

from envwire import EnvironmentFailed, InvalidRequest, RewardType, Signal, plugins
from envwire_server.worker.added.tables import SignalTable


class Function:
    def __init__(self, name: str, table: SignalTable) -> None:
        self.name, self._table = name, table
        given = table.function
        self.call: Callable[..., Any] = _import(name, given) if isinstance(given, str) else given
        try:
            inspect.signature(self.call).bind("turn")
        except (TypeError, ValueError):
            raise InvalidRequest(f"signals.{name}.function must be a function of one argument, the turn") from None
        self.is_async = any(map(inspect.iscoroutinefunction, (self.call, type(self.call).__call__)))

    def identity(self) -> str:
        given = self._table.function
        if isinstance(given, str):
            return given
        return f"{given.__module__}:{given.__qualname__}" if inspect.isfunction(given) else repr(given)

    def signal_from(self, answer: object) -> Signal | None:
        """What the table says wins over what a returned `Signal` says."""
        if answer is None:
            return None
        if isinstance(answer, SupportsFloat):
            answer = Signal(self.name, RewardType.OUTCOME, float(answer))
        if not isinstance(answer, Signal):
            raise EnvironmentFailed(
                f"the function of signal {self.name!r} must return a number, a Signal or None, "
                f"not {type(answer).__name__}"
            )
        weight = answer.weight if self._table.weight is None else self._table.weight
        return Signal(self.name, self._table.type or answer.reward_type, answer.reward, weight, answer.feedback)


def _import(name: str, path: str) -> Any:
    try:
        return plugins.load_attribute(path)
    except InvalidRequest as error:
        raise InvalidRequest(f"in signals.{name}.function: {error}") from None
