"""Gives a type to an argument that a format writes as bare text, where only the schema tells "7" from 7."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from envwire.tools.cursor import TooDeep, Unreadable
from envwire.tools.literals import from_json, from_python

Schema = dict[str, Any]

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_ANY = frozenset(_TYPE_NAMES.values())
_PYTHON_STARTS = ("[", "{", "True", "False", "None")


def typed(text: str, name: str, parameters: Schema) -> Any:
    """The value of the argument `name`. Text that fits none of its types stays text, for validation to explain."""
    schemas = list(_alternatives(_schemas_of(name, parameters), parameters))
    types = {kind for schema in schemas for kind in _types(schema)} or _ANY
    if types == {"string"} or any(text in _choices(schema) for schema in schemas):
        return text
    try:
        value = _literal(text.strip(), may_be_text="string" in types)
    except Unreadable as error:
        if isinstance(error, TooDeep) and "string" not in types:
            raise
        return text
    # Chat templates put no quotes around a string, so quotes are part of it.
    fits = not isinstance(value, str) and _type_of(value) in types
    return value if fits or "string" not in types else text


def _literal(text: str, may_be_text: bool) -> Any:
    with suppress(Unreadable):
        return from_json(text)
    if may_be_text and not text.startswith(_PYTHON_STARTS):  # "+1" and "(2)" are more likely text.
        raise Unreadable
    return from_python(text)


def _schemas_of(name: str, parameters: Schema) -> list[Any]:
    objects = list(_alternatives([parameters], parameters))
    named = [schema["properties"][name] for schema in objects if name in schema.get("properties", ())]
    return named or [schema.get("additionalProperties") for schema in objects]


def _alternatives(schemas: list[Any], root: Schema) -> Iterator[Schema]:
    """These schemas and all that they combine or refer to, each once, since references may form a loop."""
    seen = set()
    while schemas:
        schema = schemas.pop()
        if isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema
            for keyword in ("anyOf", "oneOf", "allOf"):
                schemas += schema.get(keyword, ())
            if "$ref" in schema:
                schemas.append(_referent(schema["$ref"], root))


def _referent(reference: str, root: Schema) -> Any:
    found: Any = root if reference.startswith("#") else None
    for key in reference.split("/")[1:]:
        found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _types(schema: Schema) -> set[str]:
    declared = schema.get("type") or [_type_of(choice) for choice in _choices(schema)]
    types = {declared} if isinstance(declared, str) else set(declared)
    if "number" in types:
        types.add("integer")
    if schema.get("nullable"):
        types.add("null")
    return types


def _type_of(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "string")
