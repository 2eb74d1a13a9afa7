"""Python values as MessagePack, with their exact types. This is how `hidden` lies inside a seal.

What MessagePack lacks becomes the array [mark, tag, parts]. Unlike pickle, reading calls
nothing but the constructors named here.
"""

from __future__ import annotations

import collections
import dataclasses
import datetime
import enum
import functools
import importlib
import pathlib
import random
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import msgpack

_MARK = msgpack.ExtType(1, b"")
_PACKED_MARK = msgpack.packb(_MARK)
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_DEFAULT_FACTORIES = {factory.__name__: factory for factory in (int, float, str, list, dict, set)}


class Unpackable(TypeError):
    """A value that would not come back as it is. `steps` lead to it, as in [".board", "[3]"]."""

    def __init__(self, description: str) -> None:
        super().__init__(description)
        self.description, self.steps = description, list[str]()

    @property
    def path(self) -> str:
        return "".join(self.steps)


class _Tagged(list[Any]):
    __hash__ = object.__hash__  # type: ignore[assignment]  # It may stand for a dict's key.


def pack(value: Any) -> bytes:
    try:
        return _pack(_lower(value))
    except (RecursionError, ValueError):
        raise Unpackable("a value that holds itself or is nested too deeply") from None


def unpack(data: bytes, *, trusted: bool = True) -> Any:
    """Unless `trusted`, no module is imported for a class, and one that is not loaded gives its parts."""
    if not data:
        return None
    hook = functools.partial(_raise, trusted) if _PACKED_MARK in data else None
    return msgpack.unpackb(data, list_hook=hook, strict_map_key=False, unicode_errors="surrogatepass")


def _pack(lowered: Any) -> bytes:
    packed: bytes = msgpack.packb(lowered, default=_big_integer, unicode_errors="surrogatepass")
    return packed


def _tagged(tag: str, parts: Any) -> _Tagged:
    return _Tagged((_MARK, tag, parts))


def _big_integer(value: int) -> Any:
    return _tagged("int", hex(value))


def _lower(value: Any) -> Any:
    """The value in MessagePack's own types. msgpack alone would turn a subclass or a bytearray into another type."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is list:
        return _lower_items(value)
    if kind is dict:
        return _lower_entries(value, "[{!r}]")
    if kind is tuple:
        return _tagged("tuple", _lower_items(value))
    if kind is set or kind is frozenset:  # Sorted, so that equal sets give equal bytes.
        return _tagged(kind.__name__, sorted(_lower_items(list(value)), key=_pack))
    if kind in _STANDARD:
        return _tagged(kind.__name__, _lower(_STANDARD[kind][0](value)))
    if isinstance(value, enum.Enum):
        return _tagged("enum", [_name_of(kind), _lower(value.value)])
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return _tagged("namedtuple", [_name_of(kind), _lower_entries(value._asdict(), ".{}")])  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if hasattr(value, field.name)]
        attributes = {name: getattr(value, name) for name in names} | getattr(value, "__dict__", {})
        return _tagged("dataclass", [_name_of(kind), _lower_entries(attributes, ".{}")])
    if kind.__module__.partition(".")[0] == "numpy":
        return _lower_numpy(value)
    raise Unpackable(f"a {kind.__qualname__}")


def _lower_items(items: Any) -> Any:
    if _PLAIN.issuperset(map(type, items)):
        return items
    return list(_lower_entries(dict(enumerate(items)), "[{}]").values())


def _lower_entries(entries: dict[Any, Any], step: str) -> dict[Any, Any]:
    lowered = {}
    for key, value in entries.items():
        try:
            lowered[_lower(key)] = _lower(value)
        except Unpackable as error:
            error.steps.insert(0, step.format(key))
            raise
    return lowered


def _lower_numpy(value: Any) -> Any:
    import numpy as np

    if type(value) is np.random.Generator:
        return _tagged("Generator", _lower(value.bit_generator.state))
    if (type(value) is not np.ndarray and not isinstance(value, np.generic)) or value.dtype.hasobject:
        raise Unpackable(f"a NumPy {type(value).__name__} of a kind that is not plain data")
    shape = list(value.shape) if type(value) is np.ndarray else None
    array = np.asarray(value)
    return _tagged("ndarray", [_lower(np.lib.format.dtype_to_descr(array.dtype)), shape, array.tobytes()])


def _name_of(kind: type) -> str:
    if "<locals>" in kind.__qualname__:
        raise Unpackable(f"a {kind.__name__}, whose class is defined inside a function")
    return f"{kind.__module__}:{kind.__qualname__}"


def _raise(trusted: bool, items: list[Any]) -> Any:
    if len(items) != 3 or type(items[0]) is not msgpack.ExtType:
        return items
    _, tag, parts = items
    if tag in _CONSTRUCTORS:
        return _CONSTRUCTORS[tag](parts)
    name, parts = parts
    module, _, qualified_name = name.partition(":")
    kind: Any = importlib.import_module(module) if trusted else sys.modules.get(module)
    for attribute in qualified_name.split("."):
        kind = getattr(kind, attribute, None)
    if tag == "enum" and isinstance(kind, enum.EnumMeta):
        return kind(parts)
    if tag == "namedtuple" and isinstance(kind, type) and issubclass(kind, tuple):
        return tuple.__new__(kind, parts.values())
    if tag == "dataclass" and isinstance(kind, type) and dataclasses.is_dataclass(kind):
        instance = object.__new__(kind)
        for attribute, value in parts.items():
            object.__setattr__(instance, attribute, value)
        return instance
    if trusted:
        raise LookupError(f"the class {name} does not exist")
    return parts


def _array(parts: Any) -> Any:
    import numpy as np

    description, shape, data = parts
    array = np.ndarray(shape or (), np.lib.format.descr_to_dtype(description), bytearray(data))
    return array[()] if shape is None else array


def _generator(state: Any) -> Any:
    import numpy as np

    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    bits: Any = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


def _random(state: Any) -> random.Random:
    generator = random.Random(0)
    generator.setstate(state)
    return generator


def _default_dict_parts(value: collections.defaultdict[Any, Any]) -> list[Any]:
    factory: Any = value.default_factory
    if factory not in _DEFAULT_FACTORIES.values():
        raise Unpackable("a defaultdict whose factory is not a built-in type")
    return [factory.__name__, dict(value)]


def _moment_text(value: datetime.datetime | datetime.time) -> str:
    if value.tzinfo is not None and type(value.tzinfo) is not datetime.timezone:
        raise Unpackable("a time in a named zone")
    return value.isoformat()


# For each type: how it is taken apart, and how it is put together again.
_STANDARD: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytearray: (bytes, bytearray),
    complex: (lambda z: [z.real, z.imag], lambda parts: complex(*parts)),
    range: (lambda r: [r.start, r.stop, r.step], lambda parts: range(*parts)),
    Decimal: (str, Decimal),
    Fraction: (lambda q: [q.numerator, q.denominator], lambda parts: Fraction(*parts)),
    collections.Counter: (dict, collections.Counter),
    collections.OrderedDict: (dict, collections.OrderedDict),
    collections.defaultdict: (
        _default_dict_parts,
        lambda parts: collections.defaultdict(_DEFAULT_FACTORIES[parts[0]], parts[1]),
    ),
    collections.deque: (lambda d: [list(d), d.maxlen], lambda parts: collections.deque(*parts)),
    datetime.date: (datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.datetime: (_moment_text, datetime.datetime.fromisoformat),
    datetime.time: (_moment_text, datetime.time.fromisoformat),
    datetime.timedelta: (
        lambda t: [t.days, t.seconds, t.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    pathlib.PosixPath: (str, pathlib.Path),
    random.Random: (random.Random.getstate, _random),
}
_CONSTRUCTORS: dict[str, Callable[[Any], Any]] = {
    "int": lambda digits: int(digits, 16),
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "ndarray": _array,
    "Generator": _generator,
    **{kind.__name__: build for kind, (_, build) in _STANDARD.items()},
}
