"""`tau2/retail`: a customer-service domain of tau2-bench, from the user's checkout."""

from collections.abc import Callable
from functools import partial

from envwire import hints
from envwire_adapters.tau2.environment import Tau2Environment


def names() -> list[str]:
    return ["airline", "mock", "retail", "telecom", "telecom-workflow"]


def find(name: str) -> Callable[..., Tau2Environment]:
    if name not in names():
        raise hints.unknown("tau2 domain", name, names())
    return partial(Tau2Environment, name)
