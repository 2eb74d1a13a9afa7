"""One container's life on the Docker engine."""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator

import docker
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Mount

from envwire import InvalidRequest
from envwire_server.pool.containers import entry, mounts
from envwire_server.pool.containers.settings import Container

HOW_TO_BUILD = "build one with `docker build -f deploy/Dockerfile -t envwire-worker .` in a checkout of envwire"
_ENTRY = f"{mounts.OWN_CODE}/{entry.__name__.replace('.', '/')}.py"
_ENGINE_ERRORS = (DockerException, OSError)  # Those of `requests` are OSErrors.


@contextlib.contextmanager
def run(container: Container, socket: str) -> Iterator[Callable[[], bool]]:
    """Start a container that connects to `socket`, and leave nothing of it behind. Gives a test of its end."""
    client, name = _connect(), f"envwire-{secrets.token_hex(6)}"

    def has_ended() -> bool:
        try:
            return client.containers.get(name).status != "running"
        except _ENGINE_ERRORS:
            return True

    try:
        with _explained(container.image):
            _start(client, name, container, socket)
        yield has_ended
    finally:
        with contextlib.suppress(*_ENGINE_ERRORS):
            client.api.remove_container(name, v=True, force=True)
        with contextlib.suppress(*_ENGINE_ERRORS):  # The engine may be removing it already.
            client.api.wait(name, timeout=client.api.timeout, condition="removed")


@contextlib.contextmanager
def _explained(image: str) -> Iterator[None]:
    try:
        yield
    except ImageNotFound:
        raise InvalidRequest(
            f"the Docker engine has no image {image!r}: pull it, name another, or {HOW_TO_BUILD}"
        ) from None
    except _ENGINE_ERRORS as error:
        reason = getattr(error, "explanation", error)
        raise InvalidRequest(f"Docker cannot run a worker from the image {image!r}: {reason}") from None


def _connect() -> docker.DockerClient:
    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not host.startswith("unix://"):
        raise InvalidRequest(
            "the docker runtime needs an engine on this machine; set DOCKER_HOST to its unix:// socket"
        )
    try:
        return docker.DockerClient(host)
    except _ENGINE_ERRORS:
        raise InvalidRequest(
            f"no Docker engine answers at {host}: start one that this user may use, or set DOCKER_HOST"
        ) from None


def _start(client: docker.DockerClient, name: str, container: Container, socket: str) -> None:
    binds = [*container.mounts, mounts.Mount(socket, entry.SOCKET)]
    client.containers.create(
        container.image,
        name=name,
        labels={"envwire": "worker"},
        entrypoint=["python3", "-I", _ENTRY],
        healthcheck={"test": ["NONE"]},
        log_config=LogConfig(type="none"),
        auto_remove=True,  # For when the keeper is killed too.
        working_dir=os.getcwd(),
        user=f"{os.getuid()}:{os.getgid()}",  # Reads what the server can, and can be killed by it.
        environment={"HOME": mounts.HOME},
        use_config_proxy=False,
        network_mode=container.network,
        mounts=[Mount(bind.target, bind.source, type="bind", read_only=bind.read_only) for bind in binds],
        read_only=True,
        tmpfs={mounts.HOME: "exec,mode=1777"},
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=container.memory_bytes,
        memswap_limit=container.memory_bytes,
        pids_limit=container.tasks,
    ).start()
