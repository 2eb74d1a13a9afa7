"""Showing a model the values of Gymnasium's spaces, and its renders, as text and pictures."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import PIL.Image
from gymnasium import spaces
from gymnasium.utils.colorize import color2num

from envwire import Image, Observation

_SMALLEST_PICTURE = 32  # Smaller arrays of bytes are grids of codes, as in MiniGrid.
_ESCAPE = re.compile(r"\x1b\[([0-?]*)[ -/]*([@-~])")
_STYLES = {
    "1": "bold",
    "4": "underlined",
    "7": "inverted",
    **{str(code): colour for colour, code in color2num.items()},
    **{str(code + 10): f"on {colour}" for colour, code in color2num.items()},
}


def describe_value(space: spaces.Space[Any], value: Any) -> Observation:
    """One line for each field of `value`. Fields that are pictures are attached."""
    lines, images = [], []
    for name, field_space, field in _fields("", space, value):
        if _is_picture(field_space):
            images.append(png(field))
            lines.append(f"{name or 'observation'}: picture {len(images)}")
        elif isinstance(field, str) and not name:
            lines.append(field)
        else:
            lines.append(f"{name or 'observation'}: {as_text(field)}")
    return Observation("\n".join(lines), images=tuple(images))


def name_values(names: Iterable[str], values: Any) -> str:
    return "\n".join([f"{name}: {value:.6g}" for name, value in zip(names, values.tolist(), strict=True)])


def as_text(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        separator = ",\n " if value and isinstance(value[0], list) else ", "
        return f"[{separator.join(map(as_text, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def without_colours(render: str) -> str:
    """An ANSI render as plain text, followed by what its colours said."""
    plain, notes = "", []
    style: list[str] = []
    pieces = ["", "", *_ESCAPE.split(render)]
    for codes, command, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        if command == "m":
            style = _restyle(style, codes)
        if style and text:
            line, column = plain.count("\n") + 1, len(plain) - plain.rfind("\n")
            notes.append(f"{text!r} at line {line}, character {column} is {', '.join(style)}.")
        plain += text
    return "\n".join([plain.rstrip("\n"), *notes])


def png(pixels: Any) -> Image:
    file = io.BytesIO()
    PIL.Image.fromarray(np.squeeze(pixels)).save(file, "PNG", compress_level=3)
    return Image(file.getvalue())


def _restyle(style: list[str], codes: str) -> list[str]:
    # A colour from the large palettes takes three codes or five.
    for code in re.findall(r"[34]8;5;\d+|[34]8;2;\d+;\d+;\d+|\d+", codes) or ["0"]:
        code = code.lstrip("0")
        if code in ("39", "49"):
            style = [name for name in style if name.startswith("on ") != (code == "49")]
        else:
            style = [*style, _STYLES.get(code, f"style {code}")] if code else []
    return style


def _fields(name: str, space: spaces.Space[Any], value: Any) -> Iterator[tuple[str, spaces.Space[Any], Any]]:
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        for key, inner in space.items():
            yield from _fields(f"{name}.{key}" if name else str(key), inner, value[key])
    elif isinstance(space, spaces.Tuple):
        for index, (inner, item) in enumerate(zip(space.spaces, value, strict=True)):
            yield from _fields(f"{name or 'observation'}[{index}]", inner, item)
    else:
        yield name, space, value


def _is_picture(space: spaces.Space[Any]) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) >= 2
        and space.shape[2:] in ((), (1,), (3,), (4,))
        and min(space.shape[:2]) >= _SMALLEST_PICTURE
        and space.high.flat[0] == 255
    )
