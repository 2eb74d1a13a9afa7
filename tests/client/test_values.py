import collections
import datetime
import enum
import pathlib
import random
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from envwire import values


class Suit(enum.IntEnum):
    HEARTS = 1


class Point(NamedTuple):
    x: object
    y: object


@dataclass(frozen=True, slots=True)
class Card:
    suit: object
    rank: object = field(default=0, init=False)


@dataclass
class Hand:
    cards: object


def exactly(value):
    """A form in which equal values of different types differ."""
    if isinstance(value, dict):
        return type(value), [(exactly(key), exactly(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(exactly(item)) for item in value)
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, Hand):
        return Hand, exactly(value.cards)
    return type(value), repr(value)


keys = st.recursive(
    st.none() | st.booleans() | st.integers() | st.integers(-(2**200), 2**200) | st.text(st.characters()) | st.binary(),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3) | st.builds(Point, inner, inner),
    max_leaves=4,
)
anything = st.recursive(
    keys | st.floats() | st.fractions() | st.complex_numbers() | st.binary().map(bytearray) | st.sets(keys, max_size=3),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner) | st.builds(Hand, inner),
    max_leaves=8,
)


@given(anything)
def test_values_come_back_with_their_types(value):
    assert exactly(values.unpack(values.pack(value))) == exactly(value)


@pytest.mark.parametrize(
    "value",
    [
        Hand([Card(Suit.HEARTS)]),
        "\ud800\0",
        Decimal("1.10"),
        Fraction(1, 3),
        range(1, 9, 2),
        collections.Counter("aab"),
        collections.OrderedDict(b=1, a=(2,)),
        collections.defaultdict(list, a=[1]),
        collections.deque([1, (2,)], maxlen=3),
        datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.timezone.utc),
        datetime.date(2020, 1, 2),
        datetime.timedelta(days=-1, microseconds=3),
        pathlib.Path("a/b"),
        {np.int64(3): np.float64(0.5), np.str_("a"): np.bool_(True), np.str_(""): np.float32(2)},
        np.array(3),
        np.array([(1, 2.0)], dtype=[("a", "i4"), ("b", "f8")]),
        np.arange(6).reshape(2, 3).T,
    ],
    ids=ascii,
)
def test_standard_and_numpy_types(value):
    assert exactly(values.unpack(values.pack(value))) == exactly(value)


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_side=0)))
def test_arrays_come_back_writable(array):
    copy = values.unpack(values.pack(array))
    assert (copy.dtype, copy.shape, copy.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert copy.flags.writeable


@pytest.mark.parametrize("generator", [random.Random(1), np.random.default_rng(1)])
def test_generators_go_on_where_they_were(generator):
    generator.random()
    assert values.unpack(values.pack(generator)).random() == generator.random()


def test_equal_sets_give_equal_bytes():
    assert values.pack({0, 8, 16}) == values.pack({16, 8, 0})


class Text(str):
    pass


@pytest.mark.parametrize("odd", [object(), Text("a"), len, np.array([None]), np.ma.array([1]), memoryview(b"")])
def test_what_would_not_come_back_is_named(odd):
    with pytest.raises(values.Unpackable) as refusal:
        values.pack({"hands": [0, Hand((1, odd))]})
    assert refusal.value.path == "['hands'][1].cards[1]"


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(values.Unpackable, match="holds itself"):
        values.pack(loop)


@pytest.mark.parametrize("wrap", [lambda inner: (0, inner), Hand, lambda inner: collections.deque([inner])])
def test_any_depth_comes_back_or_is_refused(wrap):
    value, deepest = None, 0
    with pytest.raises(values.Unpackable, match="too deeply"):  # noqa: PT012
        for deepest in range(2000):  # noqa: B007
            packed = values.pack(value := wrap(value))
            assert values.pack(values.unpack(packed)) == packed
    assert deepest > 100


def test_untrusted_bytes_import_and_call_nothing():
    for name in ("antigravity:Thing", "os:system"):
        data = msgpack.packb([msgpack.ExtType(1, b""), "enum", [name, "true"]])
        assert values.unpack(data, trusted=False) == "true"
