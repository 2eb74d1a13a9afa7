"""Gives a question-and-answer environment tools."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from envwire import Action, Environment, EnvironmentFailed, InvalidRequest, TimeStep, ToolCall, hints
from envwire_adapters import python
from envwire_adapters.toolbox.arithmetic import calculator
from envwire_adapters.toolbox.environment import ToolEnvironment
from envwire_adapters.toolbox.functions import tool
from envwire_adapters.toolbox.interpreter import python_tool
from envwire_adapters.toolbox.turn import settled
from envwire_adapters.toolbox.usage import MONITORS

_BUILT_IN: dict[str, Callable[[], Callable[..., Any]]] = {"calculator": lambda: calculator, "python": python_tool}
_ONE_TURN = "the option 'tools' needs a pure environment that ends with its first answer"


@functools.cache
def submit_tool(template: str = "{}") -> Callable[[str], str]:
    """The terminal tool `submit`, whose result is the template with the answer in place of {}."""
    before, _, after = template.partition("{}")

    @tool(terminal=True)
    def submit(answer: Annotated[str, BeforeValidator(_number_as_text)]) -> str:
        """Give your final answer, and nothing else. This ends the task."""
        return before + answer.strip().removeprefix(before).removesuffix(after) + after

    return submit


def _number_as_text(answer: object) -> object:
    return str(answer) if type(answer) in (int, float) else answer


def find_function(name: str) -> Callable[..., Any]:
    """What `my_module:my_function` names."""
    try:
        found = python.find(name)
    except InvalidRequest as error:
        raise InvalidRequest(f"cannot find the function {name!r}: {error}") from None
    named = inspect.unwrap(found)  # An environment's class comes wrapped, and must not pass for a function.
    return named if isinstance(named, type) else found


def checked_turns(max_turns: object) -> int:
    if type(max_turns) is not int or max_turns < 1:
        raise InvalidRequest(f"the option 'max_turns' must be a whole number from 1 up, not {max_turns!r}")
    return max_turns


class WithTools(ToolEnvironment[Any]):
    """Asks the inner environment's question, and hands it the final answer. Its `hidden` is the tools' `state`."""

    def __init__(self, inner: Environment[Any], submitted: str, tools: Any, tool_format: str, max_turns: int) -> None:
        if not isinstance(inner, Environment) or inner.max_steps not in (None, 1):
            raise InvalidRequest(_ONE_TURN)
        names = [name.strip() for name in tools.split(",")] if isinstance(tools, str) else tools
        if not isinstance(names, list | tuple):
            raise InvalidRequest("the option 'tools' is a list, such as ['calculator', 'my_module:my_function']")
        self._inner, self.tool_format, self.max_steps = inner, tool_format, checked_turns(max_turns)
        self.functions = [*map(_function_for, names), submit_tool(submitted)]
        self.is_async |= any(map(inspect.iscoroutinefunction, (inner.reset, inner.step, inner.close)))

    def setup(self) -> Awaitable[None] | None:
        pending = self._inner.setup()
        if pending is not None:
            return self._adopt_after(pending)
        self._adopt()
        return None

    def close(self) -> Awaitable[None] | None:
        return self._inner.close()

    def identity(self) -> object:
        inner = self._inner.identity()
        if inner is None:
            return None
        tools = [f"{function.__module__}:{function.__qualname__}" for function in self.functions]
        return [inner, tools, [vars(tool) for tool in self.tools], self.tool_format, self.max_steps]

    def start(self, task: int, seed: int) -> Any:
        return self._inner.reset(task, seed)

    def grade(self, state: Any, answer: str) -> Awaitable[TimeStep[Any]]:
        return self._verdict(state, answer)

    def reference(self, task: int, seed: int) -> Sequence[str | Action] | None:
        return self._inner.reference(task, seed)

    def example_actions(self) -> Sequence[str | Action]:
        call = ToolCall(
            "call_0", self.tools[0].name, {"expression": "6 * 7"} if self.functions[0] is calculator else {}
        )
        return [Action(tool_calls=(call,)), *self._inner.example_actions()]

    def _answer_in(self, reply: str) -> str:
        return reply  # As the environment would get it without tools.

    async def _verdict(self, state: Any, answer: str) -> TimeStep[Any]:
        verdict: TimeStep[Any] = await settled(self._inner.step(state, Action(answer)))
        if not (verdict.terminated or verdict.truncated or self._inner.max_steps == 1):
            raise EnvironmentFailed(_ONE_TURN)
        return verdict

    def _adopt(self) -> None:
        inner = self._inner
        self.version, self.num_tasks, self.signals = inner.version, inner.num_tasks, (*inner.signals, *MONITORS)
        self.deterministic &= inner.deterministic

    async def _adopt_after(self, pending: Awaitable[None]) -> None:
        await pending
        self._adopt()


def _function_for(name: Any) -> Any:
    if not isinstance(name, str):
        return name
    if ":" in name:
        return find_function(name)
    if name not in _BUILT_IN:
        raise InvalidRequest(f"{hints.unknown('tool', name, _BUILT_IN)} Name your own as my_module:my_function.")
    return _BUILT_IN[name]()
