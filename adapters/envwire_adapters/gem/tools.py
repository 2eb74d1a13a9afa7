"""GEM's tool wrapper, with its Python tool in envwire's sandbox."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import gem
import msgspec
from gem.tools.python_code_tool import PythonCodeTool
from gem.tools.tool_env_wrapper import ToolEnvWrapper
from gem.utils.constants import BASE_IMPORTS

from envwire import InvalidRequest, hints
from envwire_adapters.sandbox import Run, Sandbox

# GEM runs a program that misses a name again after these. The sandbox has only the standard library.
_USUAL_IMPORTS = BASE_IMPORTS.replace("import numpy as np\n", "").replace("import pandas as pd\n", "")


@dataclasses.dataclass
class ToolUse:
    tools: tuple[str, ...] = ()
    tool_reward: float = 0.0
    tool_success_reward: float = 0.0
    max_tool_uses: int = 10
    tool_timeout: float = 5.0

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> ToolUse | None:
        known = [field.name for field in dataclasses.fields(cls)]
        for name in options.keys() - known:
            raise hints.unknown("option", name, known)
        try:
            chosen = msgspec.convert(options, cls)
        except msgspec.ValidationError as error:
            raise InvalidRequest(f"an option is wrong: {error}") from None
        return chosen if chosen.tools else None

    def __post_init__(self) -> None:
        for name in set(self.tools) - {"python"}:
            raise hints.unknown("tool", name, ["python"])
        if self.max_tool_uses < 1 or not math.isfinite(self.tool_reward + self.tool_success_reward):
            raise InvalidRequest("'max_tool_uses' must be 1 or more, and the tool rewards finite")
        self._tools = [_SandboxedPython(Sandbox(self.tool_timeout))] if self.tools else []

    def offer(self, question: str) -> str:
        text: str = self._wrap(question).reset()[0]
        return text

    def run(self, reply: str, earlier_uses: int) -> tuple[str, float] | None:
        """The tool's output and reward, or None if the reply is to be graded."""
        wrapper = self._wrap("")
        wrapper.tool_use_counter = earlier_uses
        output, reward, is_answer, *_ = wrapper.step(reply)
        return None if is_answer else (output, float(reward))

    def _wrap(self, question: str) -> Any:
        rewards = self.tool_reward, self.tool_success_reward
        return ToolEnvWrapper(_Question(question), self._tools, *rewards, self.max_tool_uses)


class _Question(gem.Env):  # type: ignore[misc]
    """The least that the wrapper can wrap. Grading is left to the caller."""

    def __init__(self, text: str) -> None:
        self._text = text

    def reset(self, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        return self._text, {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        return "", 0.0, True, False, {}


class _SandboxedPython(PythonCodeTool):  # type: ignore[misc]
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def execute_action(self, action: str) -> tuple[bool, bool, str, str]:
        """Whether it is a call, whether that failed, the output, and the action up to the call's end."""
        code, said, is_call = self._parse_action(action)
        if not is_call:
            return False, True, "", said
        run = self._sandbox.run_python(code)
        if run.exit_code and "is not defined" in run.stderr:
            run = self._sandbox.run_python(f"{_USUAL_IMPORTS}\n{code}")
        return True, bool(run.exit_code or run.timed_out), f"Code execution result: {self._printed(run)}\n", said

    def _printed(self, run: Run) -> str:
        if run.timed_out:
            return f"Execution timed out after {self._sandbox.limits.timeout:g} seconds."
        complaint = run.stderr.strip()
        return (f"{run.stdout}\n{complaint}" if complaint else run.stdout).lstrip(" \n")
