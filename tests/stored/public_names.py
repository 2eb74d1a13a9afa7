"""Lists what programs may rely on: exported names, their members and parameters, and the command line's flags."""

import argparse
import dataclasses
import enum
import importlib
import inspect
from pathlib import Path

from envwire import cli

PINNED = Path(__file__).with_suffix(".txt")
MODULES = (
    "envwire",
    "envwire.agents",
    "envwire.ray",
    "envwire.testing",
    "envwire.tools",
    "envwire.training",
    "envwire.training.openrlhf",
    "envwire.training.trl",
    "envwire.training.verl",
    "envwire_adapters.grading",
    "envwire_adapters.sandbox",
    "envwire_adapters.toolbox",
)


def listing():
    lines = []
    for module in map(importlib.import_module, MODULES):
        for name in sorted(getattr(module, "__all__", None) or _defined_in(module)):
            lines += _describe(f"{module.__name__}.{name}", getattr(module, name))
    return [*lines, *_commands()]


def _defined_in(module):
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    return [name for name in own if not name.startswith("_")]


def _describe(path, value):
    if not inspect.isclass(value):
        return [path + _parameters(value)]
    if issubclass(value, enum.Enum):
        return [f"{path}.{member.name}" for member in value]
    own = [kind for kind in value.__mro__ if kind.__module__.startswith("envwire")]
    names = {name for kind in own for name in vars(kind) if not name.startswith("_")}
    fields = {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
    heading = path + (_parameters(value.__init__) if any("__init__" in vars(kind) for kind in own) else "")
    if issubclass(value, Exception):
        heading += f" is a kind of {value.__base__.__name__}"
    return [heading, *(f"{path}.{name}{_parameters(getattr(value, name))}" for name in sorted(names - fields))]


def _parameters(function):
    """Without types, and with `...` for each default, as Pythons print those differently."""
    if not inspect.isfunction(function):
        return ""
    parameters = [
        one.replace(annotation=one.empty, default=one.empty if one.default is one.empty else ...)
        for one in inspect.signature(function).parameters.values()
        if one.name != "self"
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def _commands():
    for verb in cli._MODULES:
        cli._verb(verb).configure(parser := argparse.ArgumentParser(add_help=False))
        yield f"envwire {verb}"
        yield from sorted(f"envwire {verb} {flag}" for flag in parser._option_string_actions)


if __name__ == "__main__":
    PINNED.write_text("\n".join(listing()) + "\n")
