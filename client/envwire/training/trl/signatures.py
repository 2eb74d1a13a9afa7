"""A tool's JSON Schema as a signature and a docstring, from which TRL derives a schema again."""

from __future__ import annotations

import functools
import inspect
import json
import operator
from typing import Any

from envwire.conversation import Tool
from envwire.errors import InvalidRequest

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict, "null": None}


def describe(method: Any, tool: Tool) -> None:
    """What an annotation cannot say, such as a minimum, is added to the argument's description."""
    schemas = {
        name: schema if isinstance(schema, dict) else {}
        for name, schema in tool.parameters.get("properties", {}).items()
    }
    required, empty = tool.parameters.get("required", ()), inspect.Parameter.empty
    method.__name__ = tool.name
    method.__annotations__ = {name: _annotation(schema) for name, schema in schemas.items()}
    try:
        parameters = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=empty if name in required else None
            )
            for name, kind in method.__annotations__.items()
        ]
        method.__signature__ = inspect.Signature(
            [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *parameters]
        )
    except ValueError as error:
        raise InvalidRequest(f"TRL cannot offer the tool {tool.name!r}: {error}. Use `rollout_func`.") from None
    lines = [f"    {name}: {_description(name, schema)}" for name, schema in schemas.items()]
    method.__doc__ = "\n".join([_one_line(tool.description or tool.name), "", *(["Args:", *lines] if lines else [])])
    if definitions := tool.parameters.get("$defs"):
        method.__doc__ = f"$defs: {json.dumps(definitions)}. {method.__doc__}"


def _annotation(schema: dict[str, Any]) -> Any:
    kinds = schema.get("type") or [choice.get("type") for choice in schema.get("anyOf", ())]
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if not kinds or kinds == ["null"] or not all(isinstance(kind, str) and kind in _TYPES for kind in kinds):
        return Any
    return functools.reduce(operator.or_, (_TYPES[kind] for kind in kinds))


def _description(name: str, schema: dict[str, Any]) -> str:
    rest = {key: value for key, value in schema.items() if key not in ("type", "title", "description")}
    return _one_line(f"{schema.get('description') or name} {json.dumps(rest, ensure_ascii=False) if rest else ''}")


def _one_line(text: str) -> str:
    """The docstring is parsed by its lines, and by the headings of its sections."""
    return " ".join(text.split()).replace("Args:", "Args").replace("Returns:", "Returns").replace("Raises:", "Raises")
