"""One seed for a library that has no tasks. For task 0 it is the caller's, so that gives the library's own episode."""

_GOLDEN_RATIO = 0x9E3779B9  # Its multiples stay as far apart as any can in 32 bits.


def wide_seed(task: int, seed: int) -> int:
    """A different number for every task and seed."""
    return task << 64 | seed


def narrow_seed(task: int, seed: int) -> int:
    """The same for games that hand it to `numpy.random.seed` or to C: it fits 32 bits if `seed` does.

    Pairs differ as long as the largest task times the largest seed stays under 500 million.
    """
    return seed ^ (task * _GOLDEN_RATIO % 2**32)
