"""A sandbox sees none of envwire's files, so the code that runs in it travels as text."""

import inspect
from types import ModuleType

_LOADER = """\
import sys
for name, source in {sources!r}:
    module = sys.modules[name] = type(sys)(name)
    exec(source, vars(module))
module.main()
"""


def bundle(*modules: ModuleType) -> str:
    """A program that calls `main()` of the last module. Each may import from those before it."""
    return _LOADER.format(sources=[(module.__name__, inspect.getsource(module)) for module in modules])
