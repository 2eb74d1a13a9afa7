"""Seeds for constructors, which Gymnasium gives none."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import numpy as np

_pinning = threading.RLock()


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
