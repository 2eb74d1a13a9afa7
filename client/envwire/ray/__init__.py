"""Replicas on a Ray cluster. `serve` starts them, and `connect` finds them from another job."""

from __future__ import annotations

import os
import re
import secrets
from typing import TYPE_CHECKING, Any

from envwire import hints
from envwire.errors import InvalidRequest

if TYPE_CHECKING:
    from envwire.ray.following import RayClient

__all__ = ["connect", "serve"]

DEFAULT_NAME = "envwire"


def serve(
    *ids: str,
    config: str | os.PathLike[str] | None = None,
    options: dict[str, Any] | None = None,
    replicas: int | None = None,
    cpus: int | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    name: str | None = None,
    wait_seconds: float = 300.0,
) -> RayClient:
    """Start replicas on the cluster's CPU nodes. They last until the returned client is closed, or this process ends.

    Args:
        ids: With `config`, `options` and `timeout`, as for `envwire serve`.
        replicas: By default one for each CPU node.
        cpus: Ray's CPUs for each replica. By default half of the smallest node's, from 1 to 8.
        workers: Processes in each pool. By default `cpus`, or what the catalogue says.
        name: Lets other jobs `connect`.
        wait_seconds: How long to wait for those CPUs to be free.
    """
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", name):
        raise InvalidRequest(f"{name!r} cannot name a fleet: use letters, digits, dots and hyphens")
    _join_cluster()
    from envwire.ray import cluster, following, replica

    nodes, cpus = cluster.place(replicas, cpus)
    recipe = replica.Recipe(
        ids=ids,
        catalogue=None if config is None else os.fspath(config),
        options=options or {},
        workers=cpus if workers is None and config is None else workers,
        timeout=timeout,
    )
    name = name or f"{DEFAULT_NAME}-{secrets.token_hex(4)}"
    return following.OwningClient(cluster.Fleet(name, recipe, nodes, cpus, wait_seconds))


def connect(name: str = DEFAULT_NAME) -> RayClient:
    """A client of the replicas that `envwire ray` or `serve` runs under this name. Closing it leaves them running."""
    _join_cluster()
    from envwire.ray import following

    return following.RayClient(name)


def _join_cluster() -> None:
    try:
        import ray
    except ImportError as error:
        raise hints.install("ray", error) from None
    try:
        if not ray.is_initialized():
            ray.init(os.environ.get("RAY_ADDRESS") or "auto")  # Never a new cluster of one machine, by mistake.
    except ConnectionError:
        raise InvalidRequest(
            "found no Ray cluster: run this on one of its nodes, set RAY_ADDRESS, or call ray.init() first"
        ) from None
