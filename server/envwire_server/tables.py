"""Checks a table of settings, from a catalogue or from options, against its declared form."""

from typing import Any, TypeVar

import msgspec

from envwire import InvalidRequest, hints

Table = TypeVar("Table", bound=msgspec.Struct)


def convert(table: Any, kind: type[Table], where: str) -> Table:
    if not isinstance(table, dict):
        raise InvalidRequest(f"{where} must be a table with some of: {', '.join(kind.__struct_fields__)}")
    for key in table:
        if key not in kind.__struct_fields__:
            raise InvalidRequest(f"in {where}: {hints.unknown('setting', str(key), kind.__struct_fields__)}")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"in {where}: {str(error).replace('`$.', '`')}") from None
