"""Carries plain data between the tests and the solution.

Each value is a line with its kind and content, and a collection's items follow it. Whatever bytes arrive,
reading builds only values of the standard types here, so no behaviour crosses with them.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO

_CONSTANTS = {"None": None, "True": True, "False": False}
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
# Kinds that their `str` describes, and the constructor that reads it. Their modules load only when needed.
_PRINTED = {
    "builtins.complex": None,
    "decimal.Decimal": None,
    "fractions.Fraction": None,
    "datetime.date": "fromisoformat",
    "datetime.datetime": "fromisoformat",
    "datetime.time": "fromisoformat",
}


class Channel:
    """An object that is not plain data stays on its side, and `number_of` and `object_of` stand in for it."""

    def __init__(
        self, incoming: BinaryIO, outgoing: BinaryIO, number_of: Callable[[Any], int], object_of: Callable[[int], Any]
    ) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._number_of, self._object_of = number_of, object_of

    def send(self, encoded: str) -> None:
        self._outgoing.write(encoded.encode())
        self._outgoing.flush()

    def encode(self, value: Any) -> str:
        if value is None or value is True or value is False:
            return f"constant {value}\n"
        if isinstance(value, int):
            return f"int {hex(value)}\n"  # Decimal digits are limited in number.
        if isinstance(value, float):
            return f"float {float.hex(value)}\n"
        if isinstance(value, str):
            return f"str {str.encode(value, errors='surrogatepass').hex()}\n"
        if isinstance(value, bytes | bytearray):
            return f"bytes {value.hex()}\n"
        if isinstance(value, dict):
            return self._collection("dict", value.items())
        if isinstance(value, slice):
            return self._collection("slice", (value.start, value.stop, value.step))
        for name, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return self._collection(name, value)
        kind = f"{type(value).__module__}.{type(value).__name__}"
        if kind == "collections.deque":
            return self._collection("deque", value)
        return f"{kind} {value}\n" if kind in _PRINTED else f"object {self._number_of(value)}\n"

    def receive(self) -> Any:
        kind, content = self._incoming.readline().decode().removesuffix("\n").split(" ", 1)
        match kind:
            case "constant":
                return _CONSTANTS[content]
            case "int":
                return int(content, 16)
            case "float":
                return float.fromhex(content)
            case "str":
                return bytes.fromhex(content).decode(errors="surrogatepass")
            case "bytes":
                return bytes.fromhex(content)
            case "object":
                return self._object_of(int(content))
            case "dict":
                return dict(self._items(content))
            case "slice":
                return slice(*self._items(content))
            case "deque":
                return __import__("collections").deque(self._items(content))
            case _ if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](self._items(content))
        constructor, (module, name) = _PRINTED[kind], kind.split(".")
        printed = getattr(__import__(module), name)
        return getattr(printed, constructor)(content) if constructor else printed(content)

    def _collection(self, kind: str, items: Any) -> str:
        encoded = [self.encode(item) for item in items]
        return f"{kind} {len(encoded)}\n{''.join(encoded)}"

    def _items(self, count: str) -> list[Any]:
        return [self.receive() for _ in range(int(count))]
