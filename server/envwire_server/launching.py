"""Starts one of the server's own modules in a new interpreter."""

import sys


def python_command(module: str, *arguments: str) -> list[str]:
    """Unlike `-m`, this keeps the working directory off the path, where a user's random.py would break us."""
    program = f"import sys; sys.path = list(filter(None, sys.path)); from {module} import main; main()"
    return [sys.executable, "-c", program, *arguments]
