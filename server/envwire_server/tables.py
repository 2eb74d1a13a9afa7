"""Checks a table of settings, from a catalogue or from options, against its declared form."""

from typing import Any, TypeVar

import msgspec

from envwire import InvalidRequest, hints

Table = TypeVar("Table", bound=msgspec.Struct)


def convert(table: Any, kind: type[Table], where: str, advice: str = "") -> Table:
    """`Memory-MB = "512"` counts as `memory_mb = 512`. `advice` follows the complaint about an unknown setting."""
    if not isinstance(table, dict):
        raise InvalidRequest(f"{where} must be a table with some of: {', '.join(kind.__struct_fields__)}")
    settings = {}
    for key, value in table.items():
        name = _plain(key)
        if name not in kind.__struct_fields__:
            complaint = hints.unknown("setting", str(key), kind.__struct_fields__)
            raise InvalidRequest(f"in {where}: {complaint} {advice}".rstrip())
        if name in settings:
            raise InvalidRequest(f"in {where}: `{name}` is set twice")
        settings[name] = value
    try:
        return msgspec.convert(settings, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, setting = str(error).partition(" - at `$.")
        raise InvalidRequest(f"in {where}: {setting and f'`{setting} is wrong. '}{problem}") from None


def checked(table: dict[str, Any], kind: type[Table], where: str) -> dict[str, Any]:
    """Only the settings that it has, as `convert` reads them."""
    converted = convert(table, kind, where)
    return {name: getattr(converted, name) for name in map(_plain, table)}


def _plain(key: object) -> str:
    return str(key).lower().replace("-", "_")
