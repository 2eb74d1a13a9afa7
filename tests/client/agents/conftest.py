import pytest

import envwire
from tests.support import sample


@pytest.fixture
def countdown():
    """Task n takes 3 + n steps, and the last pays 1."""
    with envwire.make(sample("Countdown"), runtime="inline") as env:
        yield env


@pytest.fixture
def echo():
    with envwire.make(sample("Echo"), runtime="inline") as env:
        yield env
