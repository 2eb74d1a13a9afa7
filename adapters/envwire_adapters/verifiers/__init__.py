"""`verifiers/reverse-text`: an installed environment of Prime Intellect's verifiers, or a module of your own."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import verifiers

from envwire import InvalidRequest, LiveEnvironment, plugins

_OLD_PIN = "needs a pool whose `requirements` hold verifiers==0.3.1"


def find(name: str) -> Callable[..., LiveEnvironment]:
    has_legacy = find_spec("verifiers.legacy") is not None
    try:
        module = plugins.load_module(name.rpartition("/")[2].replace("-", "_"))  # Their hub writes owner/my-name.
    except (InvalidRequest, ImportError, AttributeError) as error:
        if has_legacy:
            raise
        raise InvalidRequest(f"{error}. An environment that is written for verifiers 0.3 {_OLD_PIN}") from None
    if not hasattr(module, "load_environment"):
        if has_legacy:
            raise InvalidRequest("it has no load_environment, and a task set needs a pool with verifiers>=0.4")
        from envwire_adapters.verifiers.tasksets import TasksetEnvironment

        return partial(TasksetEnvironment, module)
    if not has_legacy:
        raise InvalidRequest(f"it is written for verifiers 0.3, so it {_OLD_PIN}, not {verifiers.__version__}")
    from envwire_adapters.verifiers.legacy import LegacyEnvironment

    return partial(LegacyEnvironment, module)


def names() -> list[str]:
    return [package.name for package in plugins.packages_that_need("verifiers")]
