"""The `python` tool."""

from __future__ import annotations

import functools
from collections.abc import Callable

from envwire_adapters.toolbox.functions import ToolError, tool

# For one turn's programs together. Sleep counts half, and twice this is still within a pool's default timeout.
_TURN_SECONDS = 12


@functools.cache
def python_tool(timeout: float = 3.0, memory_mb: int = 512, output_characters: int = 4000) -> Callable[[str], str]:
    """A tool that runs each program in a new sandbox. Raises `InvalidRequest` where none is installed."""
    from envwire_adapters.sandbox import Sandbox

    sandbox = Sandbox(timeout=timeout, memory_mb=memory_mb)

    # A program can read the clock or draw random numbers.
    @tool(deterministic=False, calls_per_turn=max(1, int(_TURN_SECONDS / timeout)))
    def python(code: str) -> str:
        """Run a Python program and see what it prints. Nothing is kept between calls, and there is no network."""
        run = sandbox.run_python(code)
        output = _shortened((run.stdout + run.stderr).rstrip(), output_characters)
        if run.truncated:  # Or what was kept last would pass for the last that it printed.
            output += "\n[it printed more than was kept]"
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
