"""`code/humaneval`, `code/data/problems.jsonl`: write Python that passes hidden tests, in a sandbox."""

from collections.abc import Callable, Iterable
from functools import partial

from envwire import InvalidRequest
from envwire_adapters.code.environment import Coding
from envwire_adapters.code.problems import HUMANEVAL


def find(name: str) -> Callable[..., Coding]:
    if not name:
        raise InvalidRequest("name the problems, as in code/humaneval or code/problems.jsonl")
    return partial(Coding, name)


def names() -> Iterable[str]:
    return [HUMANEVAL]
