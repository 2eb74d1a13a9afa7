"""`verifiers/reverse-text`: an installed environment of Prime Intellect's verifiers, or a module of your own."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import verifiers

from envwire import InvalidRequest, LiveEnvironment
from envwire_adapters import plugins


def find(name: str) -> Callable[..., LiveEnvironment]:
    module_name = name.rpartition("/")[2].replace("-", "_")  # The Environments Hub writes owner/my-name.
    is_old = f"{name} is written for verifiers 0.3; give it a pool whose `requirements` hold verifiers==0.3.1"
    try:
        module = plugins.load_module(module_name)
    except (InvalidRequest, ImportError, AttributeError) as error:
        if "'verifiers" in str(error) and not find_spec("verifiers.legacy"):
            raise InvalidRequest(f"{is_old} (with {verifiers.__version__}: {str(error).split(';')[0]})") from None
        raise
    if not hasattr(module, "load_environment"):
        from envwire_adapters.verifiers.tasksets import TasksetEnvironment

        return partial(TasksetEnvironment, module)
    if not find_spec("verifiers.legacy"):
        raise InvalidRequest(is_old)
    from envwire_adapters.verifiers.legacy import LegacyEnvironment

    return partial(LegacyEnvironment, module)


def names() -> list[str]:
    return plugins.modules_that_need("verifiers")
