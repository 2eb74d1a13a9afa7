"""The actors: a keeper for each replica, and a directory of where the replicas are.

Ray starts a dead actor again, on another node if need be. Secrets reach the actors only as arguments, which Ray's
dashboard and logs do not show, unlike a runtime environment's variables.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from concurrent.futures import Future
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from envwire import hints
from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.ray.replica import Process, Recipe

_NAMESPACE = "envwire"
_MOST_DEFAULT_CPUS = 8
_REPORT_SECONDS, _RETRY_SECONDS = 3.0, 10.0

_log = logging.getLogger("envwire")


def place(replicas: int | None, cpus: int | None) -> tuple[list[str], int]:
    """A node for each replica, and the CPUs that each takes. Nodes with GPUs are used only if there are no others."""
    for name, count in {"replicas": replicas, "cpus": cpus}.items():
        if count is not None and not (isinstance(count, int) and count > 0):
            raise InvalidRequest(f"{name} must be a whole number above 0, not {count!r}")
    usable = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= (cpus or 1)]
    chosen = [node for node in usable if not node["Resources"].get("GPU")] or usable
    sizes = {node["NodeID"]: int(node["Resources"]["CPU"]) for node in chosen}
    # Half leaves room for the trainer's own actors, and for the replica of a node that is lost.
    cpus = cpus or min(max(min(sizes.values(), default=0) // 2, 1), _MOST_DEFAULT_CPUS)
    slots = sorted((turn, node) for node, size in sizes.items() for turn in range(size // cpus))
    replicas = replicas or len(sizes) or 1
    if replicas > len(slots):
        raise InvalidRequest(
            f"the cluster's CPU nodes have room for {len(slots)} replicas with cpus={cpus}, not {replicas}: "
            "lower `replicas` or `cpus`, or add nodes"
        )
    return [node for _, node in slots[:replicas]], cpus


def find_directory(name: str) -> Any:
    try:
        return ray.get_actor(name, _NAMESPACE)
    except ValueError:
        actors = ray.util.list_named_actors(all_namespaces=True)
        raise hints.unknown(
            "fleet", name, [each["name"] for each in actors if each["namespace"] == _NAMESPACE]
        ) from None


class Fleet:
    """Starts the actors, and waits until every replica serves."""

    def __init__(self, name: str, recipe: Recipe, nodes: list[str], cpus: int, wait_seconds: float) -> None:
        here = ray.get_runtime_context().get_node_id()
        try:
            directory = _actor(Directory, here, 0, name=name, namespace=_NAMESPACE).remote(recipe.token)
        except ValueError:
            raise InvalidRequest(f"a fleet named {name!r} is running: connect to it, or choose another name") from None
        self.name, self._actors = name, [directory]
        try:
            for number, node in enumerate(nodes):
                self._actors.append(_actor(Keeper, node, cpus).remote(number, recipe, directory))
            self._wait_until_serving(wait_seconds)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        while self._actors and ray.is_initialized():
            ray.kill(self._actors.pop())

    def _wait_until_serving(self, wait_seconds: float) -> None:
        try:
            ray.get([actor.__ray_ready__.remote() for actor in self._actors], timeout=wait_seconds)
        except ray.exceptions.GetTimeoutError:
            raise Unavailable(
                f"Ray found no free CPUs for the replicas in {wait_seconds:g} seconds: see `ray status`, "
                "and lower `replicas` or `cpus`"
            ) from None
        except ray.exceptions.RayActorError as error:
            raise InvalidRequest(f"cannot start a replica; is envwire[ray] installed on every node? {error}") from None
        for failure in ray.get([keeper.first_failure.remote() for keeper in self._actors[1:]]):
            if failure:
                raise failure


def _actor(kind: type, node: str, cpus: int, **settings: Any) -> Any:
    while_it_lives = NodeAffinitySchedulingStrategy(node, soft=True)
    return ray.remote(kind).options(
        num_cpus=cpus, scheduling_strategy=while_it_lives, max_restarts=-1, max_task_retries=-1, **settings
    )


class Directory:
    def __init__(self, token: str) -> None:
        self._token, self._addresses = token, dict[int, str]()

    def report(self, number: int, address: str) -> None:
        self._addresses[number] = address

    def addresses(self) -> list[str]:
        return list(self._addresses.values())

    def token(self) -> str:
        return self._token


class Keeper:
    """Keeps one replica running on its node."""

    def __init__(self, number: int, recipe: Recipe, directory: Any) -> None:
        self._number, self._recipe, self._directory = number, recipe, directory
        self._first_failure: Future[EnvwireError | None] = Future()
        host = ray.util.get_node_ip_address()
        self._listen = f"[{host}]:0" if ":" in host else f"{host}:0"
        # Paths start from the job's `working_dir`, or else from the caller's folder, where this node has it.
        has_working_dir = "working_dir" in ray.get_runtime_context().runtime_env
        self._folder = recipe.directory if os.path.isdir(recipe.directory) and not has_working_dir else None
        threading.Thread(target=self._keep, daemon=True).start()

    def first_failure(self) -> EnvwireError | None:
        """Waits for the first start, and gives None if that went well."""
        return self._first_failure.result()

    def _keep(self) -> None:
        while True:
            try:
                self._run()
            except (EnvwireError, OSError) as error:
                if self._first_failure.done():
                    _log.warning("cannot start replica %d again: %s", self._number, error)
                else:
                    self._first_failure.set_result(
                        error if isinstance(error, EnvwireError) else Unavailable(str(error))
                    )
                time.sleep(_RETRY_SECONDS)

    def _run(self) -> None:
        process = Process(self._recipe, self._listen, self._folder)
        ray.wait([self._directory.report.remote(self._number, process.address)])
        if not self._first_failure.done():
            self._first_failure.set_result(None)
        while process.runs_after(_REPORT_SECONDS):  # A directory that was started again knows nothing.
            self._directory.report.remote(self._number, process.address)
        _log.warning("replica %d at %s has ended, and is started again", self._number, process.address)
