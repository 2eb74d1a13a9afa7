"""The options `signals` and `attempts`, loaded and checked against their environment."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from envwire import EnvironmentSpec, InvalidRequest, hints
from envwire_server.worker.added import attempts
from envwire_server.worker.added.functions import Function
from envwire_server.worker.added.tables import SignalTable, read_tables
from envwire_server.worker.assignment import Entry

if TYPE_CHECKING:
    from envwire_server.worker.added.judge import Judge


class Additions:
    def __init__(self, tables: dict[str, SignalTable], attempts: int | None) -> None:
        self._tables, self.attempts = tables, attempts
        self.new_names = tuple(name for name, table in tables.items() if table.is_new)
        self.weights = {name: t.weight for name, t in tables.items() if not t.is_new and t.weight is not None}
        self.functions = {name: Function(name, t) for name, t in tables.items() if t.function is not None}
        self.judges = [_judge(name, table) for name, table in tables.items() if table.judge is not None]
        self.waits = bool(self.judges) or any(function.is_async for function in self.functions.values())

    def amend(self, spec: EnvironmentSpec) -> EnvironmentSpec:
        for name in self.weights:
            if name not in spec.signals:
                advice = "A `weight` alone is for a name that the environment lists in its `signals`."
                raise InvalidRequest(f"{hints.unknown('signal', name, spec.signals)} {advice}")
        for name in self.new_names:
            if name in spec.signals:
                raise InvalidRequest(f"the environment has a signal {name!r} already; give the added one another name")
        if self.attempts:
            attempts.check_spec(spec)
        repeats = not self.judges and all(table.deterministic is not False for table in self._tables.values())
        return dataclasses.replace(
            spec,
            max_steps=self.attempts or spec.max_steps,
            signals=spec.signals + self.new_names,
            deterministic=spec.deterministic and repeats,
        )

    def identity(self) -> object:
        signals = [
            [
                name,
                table.weight,
                table.type and table.type.value,
                name in self.functions and self.functions[name].identity(),
                table.judge and table.judge.identity(),
            ]
            for name, table in sorted(self._tables.items())
        ]
        return [self.attempts, signals]

    async def close(self) -> None:
        for judge in self.judges:
            await judge.close()


def split_off(entry: Entry, factory: Callable[..., Any]) -> tuple[Entry, Additions | None]:
    """The entry with only the environment's own options, and what the others add, if anything."""
    options, named = dict(entry.options), inspect.signature(factory).parameters
    signals, count = (None if name in named else options.pop(name, None) for name in ("signals", "attempts"))
    tables = {} if signals is None else read_tables(signals)
    count = None if count is None else attempts.check_count(count)
    additions = Additions(tables, count) if tables or count else None
    return dataclasses.replace(entry, options=options), additions


def _judge(name: str, table: SignalTable) -> Judge:
    try:
        from envwire_server.worker.added.judge import Judge
    except ImportError as error:
        raise hints.install("judge", error) from None
    return Judge(name, table)
