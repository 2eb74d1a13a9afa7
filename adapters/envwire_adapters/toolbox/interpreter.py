"""The `python` tool."""

from __future__ import annotations

import functools
from collections.abc import Callable

from envwire_adapters.toolbox.functions import ToolError, tool
from envwire_adapters.toolbox.turn import seconds_into_turn

# For one turn's programs together.
_CPU_SECONDS = 12
_CLOCK_SECONDS = 25  # Within a pool's default timeout, so that a policy cannot force a `StepTimeout`.


@functools.cache
def python_tool(
    timeout: float = 3.0, memory_mb: int = 512, output_characters: int = 4000, turn_seconds: float | None = None
) -> Callable[[str], str]:
    """A tool that runs each program in a new sandbox. Raises `InvalidRequest` where none is installed."""
    from envwire_adapters.sandbox import Sandbox

    sandbox = Sandbox(timeout=timeout, memory_mb=memory_mb)
    allowed = max(_CLOCK_SECONDS, 2 * timeout) if turn_seconds is None else turn_seconds
    turn_limit = f"a turn's programs have {allowed:g} s together"

    # A program can read the clock or draw random numbers.
    @tool(deterministic=False, calls_per_turn=max(1, int(_CPU_SECONDS / timeout)))
    def python(code: str) -> str:
        """Run a Python program and see what it prints. Nothing is kept between calls, and there is no network."""
        left = allowed - seconds_into_turn()
        if left <= 0:
            raise ToolError(f"not run, as {turn_limit}")
        run = sandbox.run_python(code, within=left)
        output = _shortened((run.stdout + run.stderr).rstrip(), output_characters)
        if run.truncated:  # Or what was kept last would pass for the last that it printed.
            output += "\n[it printed more than was kept]"
        if run.timed_out and seconds_into_turn() >= allowed:
            raise ToolError(f"the program was stopped, as {turn_limit}\n{output}".rstrip())
        if run.timed_out or run.out_of_memory:
            limit = f"{timeout:g} s" if run.timed_out else f"{memory_mb} MiB of memory"
            raise ToolError(f"the program was stopped at its limit of {limit}\n{output}".rstrip())
        if run.exit_code:
            raise ToolError(f"the program failed with exit code {run.exit_code}\n{output}".rstrip())
        return output or "The program printed nothing. Use print() to see a value."

    return python


def _shortened(text: str, characters: int) -> str:
    """Keeps both ends, as a result or a traceback comes last."""
    if len(text) <= characters:
        return text
    half = characters // 2
    return f"{text[:half]}\n[output left out]\n{text[len(text) - half :]}"
