"""Seeds for episodes, and for constructors, which Gymnasium gives none."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import numpy as np

_GOLDEN_RATIO = 0x9E3779B9  # Its multiples stay as far apart as any can in 32 bits.
_pinning = threading.RLock()


def wide_seed(task: int, seed: int) -> int:
    """A different number for every task and seed. For task 0 it is the seed."""
    return task << 64 | seed


def narrow_seed(task: int, seed: int) -> int:
    """The same for games that hand it to `numpy.random.seed` or to C: it fits 32 bits if `seed` does.

    Pairs differ as long as the largest task times the largest seed stays under 500 million.
    """
    return seed ^ (task * _GOLDEN_RATIO % 2**32)


@contextmanager
def pinned_randomness() -> Iterator[None]:
    """Inside this, the global generators and NumPy's unseeded ones draw the same numbers in any process."""
    with _pinning, mock.patch("numpy.random.bit_generator.randbits", random.Random(0).getrandbits):
        python_state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(0)
        np.random.seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
