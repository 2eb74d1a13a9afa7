"""`webshop/text`: WebShop, from the user's checkout. The name says how its pages are shown."""

from collections.abc import Callable
from functools import partial

from envwire import hints
from envwire_adapters.webshop.environment import WebShop


def names() -> list[str]:
    return ["html", "text", "text_rich"]


def find(name: str) -> Callable[..., WebShop]:
    if name not in names():
        raise hints.unknown("WebShop view", name, names())
    return partial(WebShop, name)
