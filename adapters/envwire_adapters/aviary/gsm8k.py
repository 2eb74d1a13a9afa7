"""Aviary's GSM8K: what is known about its tasks, and bounds for its calculator."""

from __future__ import annotations

import ast
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

from aviary.envs.gsm8k.env import SafeMathEvaluator

from envwire import Action, Observation, TimeStep, ToolCall
from envwire_adapters.aviary.environment import AviaryEnvironment

_CHARACTERS = 1000
_BITS = 10_000  # About 3,000 digits, which is within what Python will print.


class Gsm8k(AviaryEnvironment):
    branching = "copy"  # A reset builds the tools' schemas, which takes far longer than a copy.
    global_random = False

    def identity(self) -> object:
        rows = hashlib.sha256(self._dataset.src_df.to_json().encode()).hexdigest()
        return ["gsm8k", rows, self._dataset.config.model_dump(), self._tool_format, self.max_steps]

    async def step(self, action: Action) -> TimeStep[None]:
        result = await super().step(action)
        if result.terminated and isinstance(result.observation, Observation):
            said = ((one.name, one.content) for one in result.observation.tool_results)
            result.success = ("submit_answer", "True") in said
        return result

    def reference(self, task: int, seed: int) -> Sequence[Action]:
        answer = f"{self._new_env(task).answer:.15g}"
        return [Action(tool_calls=(ToolCall("call", "submit_answer", {"answer": answer}),))]

    def example_actions(self) -> Sequence[Action]:
        return [Action(tool_calls=(ToolCall("call", "calculator", {"expr": "1234.5 * 6789"}),))]


class BoundedCalculator:
    """The library's walks a syntax tree and runs no code, but `9**9**9` would take its worker for ever."""

    __wrapped__: Any

    def __init__(self, calculator: Any) -> None:
        functools.update_wrapper(self, calculator)

    def __call__(self, expr: Any) -> Any:
        if isinstance(expr, str) and (len(expr) > _CHARACTERS or _is_too_large(expr)):
            config = self.__wrapped__.__self__.config
            return "Error using calculator: that is too large.", config.tool_failure_reward, config.done_on_failure
        return self.__wrapped__(expr)


class _TooLarge(Exception):
    pass


def _is_too_large(expression: str) -> bool:
    try:
        _Rehearsal.evaluate(expression.strip())
    except Exception as error:  # The library words all other mistakes itself.
        return isinstance(error, _TooLarge | RecursionError | MemoryError)
    return False


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (base.bit_length() - 1) * exponent > _BITS:
        raise _TooLarge
    return base**exponent


def _round(*arguments: Any) -> Any:
    if any(abs(digits) > _BITS for digits in arguments[1:]):
        raise _TooLarge
    return round(*arguments)


class _Rehearsal(SafeMathEvaluator):  # type: ignore[misc]
    SAFE_OPERATORS = SafeMathEvaluator.SAFE_OPERATORS | {ast.Pow: _power}
    SAFE_FUNCTIONS = SafeMathEvaluator.SAFE_FUNCTIONS | {"round": _round}

    @classmethod
    def _eval_node(cls, node: ast.AST) -> Any:
        value = super()._eval_node(node)
        if isinstance(value, int) and value.bit_length() > _BITS:
            raise _TooLarge
        return value
