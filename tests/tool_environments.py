"""Tools and tool environments, as a user would write them."""

from __future__ import annotations

import asyncio
import datetime
import enum
import sqlite3
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from envwire import Action, Environment, Image, Observation, RewardType, Signal, SignalBundle, TimeStep, ToolCall
from envwire_adapters.toolbox import LiveToolEnvironment, ToolEnvironment, ToolError, calculator, takes_tools, tool

PRICES = {"apple": 2, "bread": 3}


def calls(*pairs):
    """A structured action, from (name, arguments) pairs."""
    return Action(tool_calls=[ToolCall(f"id{number}", *pair) for number, pair in enumerate(pairs)])


class Shop(ToolEnvironment[list]):
    max_steps = 4
    functions = (calculator,)

    def start(self, task, seed):
        return TimeStep("Spend exactly 7.", hidden=[])

    @tool
    def add(self, state, item: str, count: Annotated[int, Field(ge=1)] = 1) -> list[str]:
        """Put an item in the cart."""
        if item not in PRICES:
            raise ToolError(f"we have no {item}")
        state += [item] * count
        return state

    @tool
    def photo(self) -> Image:
        return Image(b"picture")

    @tool
    def broken(self) -> str:
        raise KeyError("ZQ-7741")

    @tool(terminal=True)
    def pay(self, state) -> str:
        """Pay and leave."""
        if not state:
            raise ToolError("the cart is empty")
        return "Paid."

    def grade(self, state, answer):
        return sum(PRICES[item] for item in state) == 7


class Ledger(LiveToolEnvironment[sqlite3.Connection]):
    def start(self, task, seed):
        database = sqlite3.connect(":memory:")
        database.execute("create table notes (text)")
        return TimeStep("Take notes.", hidden=database)

    @tool
    async def note(self, state, text: str) -> int:
        await asyncio.sleep(0)
        return state.execute("insert into notes values (?)", [text]).lastrowid

    def grade(self, state, answer):
        return state.execute("select count(*) from notes").fetchone()[0] / 4


class Exact(ToolEnvironment[None]):
    functions = (calculator,)

    def start(self, task, seed):
        return TimeStep("What is 6 * 7?")

    def grade(self, state, answer):
        return answer == "42"


class Harsh(Environment[str]):
    """A wrong answer costs 1, and any answer earns a little for its format."""

    max_steps, num_tasks, signals = 1, 3, ("correctness", "format")

    def reset(self, task, seed):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Echo ab."}]
        return TimeStep(Observation("Echo ab.", messages=messages), hidden="abab")

    def step(self, hidden, action):
        right = action.text == hidden
        signals = [
            Signal("correctness", RewardType.OUTCOME, 1 if right else -1),
            Signal("format", RewardType.FORMAT, 0.25),
        ]
        return TimeStep("", rewards=SignalBundle(signals), terminated=True, success=right)


class AsyncHarsh(Harsh):
    async def setup(self):
        self.num_tasks = 5

    async def step(self, hidden, action):
        await asyncio.sleep(0)
        return super().step(hidden, action)


harsh, async_harsh = takes_tools(Harsh), takes_tools(AsyncHarsh)


def double(text: str) -> str:
    """Say it twice."""
    return text * 2


async def double_later(text: str) -> str:
    await asyncio.sleep(0)
    return text * 2


class Size(enum.Enum):
    SMALL = "small"


class Address(BaseModel):
    city: str


def order(
    ids: list[Annotated[int, Field(ge=1)]],
    day: datetime.date,
    size: Size,
    to: Address,
    schema: Literal["a", "b"] = "a",
    _weight: float = Field(1.0, description="In kg.", gt=0),
) -> str:
    return repr((ids, day, size.name, to.city, schema, _weight))


def untyped(text):
    return text


def variadic(*texts: str):
    return texts


def opaque(connection: sqlite3.Connection):
    return connection
