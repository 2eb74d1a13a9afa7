"""Values written as JSON or as Python literals. Nothing is evaluated, and only JSON's types come out.

Python's `ast` will not do: it takes gigabytes for a long list, warns of unknown escapes, and refuses the
line breaks and the `true` and `null` that chat templates put into Python calls.
"""

from __future__ import annotations

import codecs
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from envwire.tools.cursor import JSON_TOKENS, MAX_DEPTH, PYTHON_STRING, Cursor, TooDeep, Unreadable

T = TypeVar("T")

_MAX_DIGITS = 4000  # Converting an integer takes quadratic time.
_CONSTANTS = {"True": True, "False": False, "None": None, "true": True, "false": False, "null": None}
_BRACKET = re.compile(r"\s*(?=[\[{])")
_END = re.compile(r"\s*\Z")
_KEYWORD = re.compile(r"\s*([\w-]+)\s*=")
_COMMA, _COLON = re.compile(r"\s*,"), re.compile(r"\s*:")
_CLOSERS = {closer: re.compile(rf"\s*\{closer}") for closer in ")]}"}
_VALUE = re.compile(
    rf"\s*(?:(?P<bracket>[\[{{(])|[rRu]?(?P<string>{PYTHON_STRING})"
    r"|(?P<number>[-+]?\.?[0-9][\w.+-]*)|(?P<word>\w+))",
    re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(?:[\n\\'\"abfnrtv]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[A-Za-z0-9 -]{1,90}\})"
)
_LITERAL = "a string, number, list, dict, True, False or None; expressions are not evaluated"


def unique(entries: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A dictionary. With a key given twice, there is no telling which value was meant."""
    found = {}
    for key, value in entries:
        if key in found:
            raise Unreadable(f"{key[:80]!r} is given twice")
        found[key] = value
    return found


def _integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise Unreadable(f"a number has more than {_MAX_DIGITS} digits")
    return int(digits, 0)


def _finite(digits: str) -> float:
    if not math.isfinite(number := float(digits)):
        raise Unreadable(f"{digits[:40]} is not a finite number")
    return number


_decode = json.JSONDecoder(
    object_pairs_hook=unique, parse_int=_integer, parse_float=_finite, parse_constant=_finite
).decode


def take_json(cursor: Cursor) -> Any:
    """The JSON object or array at the cursor."""
    cursor.expect(_BRACKET, "a JSON object")
    return _from_shallow_json(cursor.take_brackets(JSON_TOKENS))


def from_json(text: str) -> Any:
    """The JSON value that is the whole of `text`."""
    cursor = Cursor(text)
    return _whole(cursor, take_json) if cursor.sees(_BRACKET) else _from_shallow_json(text)


def from_python(text: str) -> Any:
    """The Python literal that is the whole of `text`. A tuple becomes a list."""
    return _whole(Cursor(text), _take_literal)


def from_keywords(text: str) -> dict[str, Any]:
    """The arguments in `(a=1, b='x')`."""

    def take_keyword() -> tuple[str, Any]:
        return cursor.expect(_KEYWORD, "each argument as name=value")[1], _take_literal(cursor)

    cursor = Cursor(text[1:])
    return unique(_take_items(cursor, ")", take_keyword))


def _from_shallow_json(text: str) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise Unreadable(f"invalid JSON near {near!r}: {error.msg.removesuffix(' at')}") from None


def _whole(cursor: Cursor, take: Callable[[Cursor], Any]) -> Any:
    value = take(cursor)
    cursor.expect(_END, "nothing after the value")
    return value


def _take_literal(cursor: Cursor, depth: int = 0) -> Any:
    token = _VALUE.match(cursor.masked, cursor.at)
    if token is None or (token.lastgroup == "word" and token["word"] not in _CONSTANTS):
        raise Unreadable(f"expected {_LITERAL}")
    cursor.at = token.end()
    if token.lastgroup == "word":
        return _CONSTANTS[token["word"]]
    if token.lastgroup == "number":
        return _number(token["number"])
    if token.lastgroup == "string":
        return _string(token, cursor.text)
    return _take_container(cursor, token["bracket"], depth + 1)


def _take_container(cursor: Cursor, bracket: str, depth: int) -> Any:
    def take_value() -> Any:
        return _take_literal(cursor, depth)

    def take_entry() -> tuple[str, Any]:
        if not isinstance(key := take_value(), str):
            raise Unreadable("a dict's keys must be strings")
        cursor.expect(_COLON, "a colon after a dict's key")
        return key, take_value()

    if depth > MAX_DEPTH:
        raise TooDeep
    if bracket == "{":
        return unique(_take_items(cursor, "}", take_entry))
    if bracket == "[":
        return list(_take_items(cursor, "]", take_value))
    if cursor.take(_CLOSERS[")"]):
        return []
    first = take_value()
    if cursor.take(_COMMA):  # Only a comma makes a tuple.
        return [first, *_take_items(cursor, ")", take_value)]
    cursor.expect(_CLOSERS[")"], _LITERAL)
    return first


def _take_items(cursor: Cursor, closer: str, take: Callable[[], T]) -> Iterator[T]:
    while not cursor.take(_CLOSERS[closer]):
        yield take()
        if not cursor.take(_COMMA):
            cursor.expect(_CLOSERS[closer], f"',' or '{closer}' after a value; expressions are not evaluated")
            return


def _number(text: str) -> int | float:
    is_float = "x" not in text.lower() and any(sign in text for sign in ".eE")
    try:
        return _finite(text) if is_float else _integer(text)
    except ValueError:
        raise Unreadable(f"{text[:40]!r} cannot be read as a number; expressions are not evaluated") from None


def _string(token: re.Match[str], text: str) -> str:
    masked, (start, end) = token["string"], token.span("string")
    quote = masked[:3] if masked.startswith(('"""', "'''")) else masked[0]
    if not masked.endswith(quote, len(quote)):
        raise Unreadable("a string is not closed")
    inside = text[start + len(quote) : end - len(quote)]
    if "\\" not in inside or token[0].lstrip()[0] in "rR":
        return inside
    try:
        unescaped = _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), inside)
        return unescaped.encode("utf-16", "surrogatepass").decode("utf-16")  # Joins the pairs that JSON writes.
    except UnicodeError:
        raise Unreadable("a string has an escape that names no character") from None
