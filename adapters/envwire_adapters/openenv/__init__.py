"""`openenv/connect4_env`, `openenv/my_module:MyEnv`, `openenv/http://127.0.0.1:8000`: a package, class or server."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from envwire import LiveEnvironment, plugins


def find(name: str) -> Callable[..., LiveEnvironment]:
    # Each is imported when it is needed: a server's client can do without OpenEnv itself, which takes seconds.
    def create(**options: Any) -> LiveEnvironment:
        if "url" in options or name.startswith(("http://", "https://")):
            from envwire_adapters.openenv.remote import RemoteEnvironment

            return RemoteEnvironment(options.pop("url", name), **options)
        from envwire_adapters.openenv import local

        return local.create(name, options)

    return create


def names() -> list[str]:
    packages = plugins.packages_that_need("openenv", "openenv-core")
    return [name for package in packages for name in (package.read_text("top_level.txt") or package.name).split()]
