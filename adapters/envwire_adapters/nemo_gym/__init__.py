"""`nemo_gym/http://127.0.0.1:8000`: a resources server of NVIDIA's NeMo Gym, with its file of tasks."""

from collections.abc import Callable
from functools import partial

from envwire_adapters.nemo_gym.environment import ResourcesServer


def find(name: str) -> Callable[..., ResourcesServer]:
    return partial(ResourcesServer, url=name)
