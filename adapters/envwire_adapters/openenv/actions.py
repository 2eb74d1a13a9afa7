"""From the policy's text to the fields of an OpenEnv action."""

from __future__ import annotations

import json
from typing import Any

import pydantic_core

from envwire_adapters.grading.extraction import without_reasoning
from envwire_adapters.replies import command_in


class BadAction(Exception):
    """The policy's mistake. It gets the message, and the environment does not move."""


class ActionFormat:
    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        self.properties = {name: one for name, one in schema.get("properties", {}).items() if name != "metadata"}
        needed = schema.get("required") or list(self.properties)
        self._only_field = needed[0] if len(needed) == 1 else None
        field = self.properties.get(self._only_field, {})
        self._only_kind = schema.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], field)
        shown = json.dumps(schema | {"properties": self.properties}, ensure_ascii=False)
        alone = f", or with just the value of {self._only_field!r}" if self._only_field else ""
        self.instruction = f"Reply with a JSON object that fits this schema{alone}: {shown}"

    def read(self, text: str) -> dict[str, Any]:
        reply = without_reasoning(text).strip()
        end = reply.rfind("}") + 1
        for start in (reply.find("{"), reply.rfind("{", 0, end)):  # Words or a code fence may be around it.
            fields = _parse(reply[start:end]) if 0 <= start < end else None
            if isinstance(fields, dict) and (self._only_field is None or self._only_field in fields):
                return fields
        if self._only_field is None:
            raise BadAction("it holds no JSON object")
        if self._only_kind.get("type") == "string":
            return {self._only_field: command_in(reply) if "enum" in self._only_kind else reply}
        value = _parse(command_in(reply))
        return {self._only_field: reply if value is None else value}

    def examples(self) -> list[str]:
        values = self._only_kind.get("enum") or (range(4) if self._only_kind.get("type") == "integer" else ())
        return [json.dumps({self._only_field: value}) for value in values]


def _parse(text: str) -> Any:
    try:
        return pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError:
        return None
