"""`aviary/gsm8k`, `aviary/my_module:MyDataset`: a task dataset or an environment of FutureHouse's Aviary."""

from collections.abc import Callable
from functools import partial

from aviary.core import Environment, TaskDataset
from aviary.env import TASK_DATASET_REGISTRY

from envwire import InvalidRequest, hints, plugins
from envwire_adapters.aviary.environment import AviaryEnvironment


def find(name: str) -> Callable[..., AviaryEnvironment]:
    if ":" not in name and name not in TASK_DATASET_REGISTRY:
        raise hints.unknown("task dataset", name, TASK_DATASET_REGISTRY)
    source = plugins.load_attribute(name if ":" in name else ":".join(TASK_DATASET_REGISTRY[name]))
    if not (isinstance(source, type) and issubclass(source, (TaskDataset, Environment))):
        raise InvalidRequest(f"{name} must be a subclass of aviary's TaskDataset or Environment")
    if name == "hotpotqa":  # It searches the live Wikipedia.
        return partial(AviaryEnvironment, source, deterministic=False)
    if name == "gsm8k":
        from envwire_adapters.aviary.gsm8k import Gsm8k

        return partial(Gsm8k, source)
    return partial(AviaryEnvironment, source)


def names() -> list[str]:
    return list(TASK_DATASET_REGISTRY)
