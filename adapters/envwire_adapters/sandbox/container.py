"""A sandbox that is a Docker container, around the Python of an image."""

import contextlib
import os
import time

import docker
from docker.errors import APIError, DockerException, ImageNotFound
from docker.types import LogConfig
from docker.utils.socket import STDERR, STDOUT, frames_iter

from envwire_adapters.sandbox.backend import MIB, PYTHON_ARGUMENTS, BackendFailed, Limits
from envwire_adapters.sandbox.guest.init import ENVIRONMENT

_DEFAULT_IMAGE = "python:3.12-slim"
_LABEL = "envwire.sandbox"
_ABANDONED_SECONDS = 600
_SPARE_MB = 64  # For the first process, which must be the one to notice that the program uses too much.


class Docker:
    name = "docker"

    def __init__(self) -> None:
        self._image = os.environ.get("ENVWIRE_SANDBOX_IMAGE") or _DEFAULT_IMAGE
        try:
            self._api = docker.from_env().api
            self._api.inspect_image(self._image)  # type: ignore[no-untyped-call]
            self._remove_unstarted()
        except ImageNotFound:
            raise BackendFailed(f"the image is missing; run `docker pull {self._image}`") from None
        except DockerException as error:
            raise BackendFailed(f"no engine answers ({error})") from None

    def exchange(self, request: bytes, limits: Limits) -> tuple[bytes, bytes]:
        try:
            container = self._create(limits)
            try:
                return self._run(container, request, limits)
            finally:
                self._remove(container)
        except DockerException as error:
            raise BackendFailed(str(error)) from None

    def _remove_unstarted(self) -> None:
        """A container removes itself only once it has run, and its maker may have been killed before that."""
        for container in self._api.containers(all=True, filters={"label": _LABEL, "status": "created"}):
            if container["Created"] < time.time() - _ABANDONED_SECONDS:
                self._remove(container["Id"])

    def _remove(self, container: str) -> None:
        with contextlib.suppress(APIError):  # It is gone, or going.
            self._api.remove_container(container, force=True)

    def _create(self, limits: Limits) -> str:
        memory = (limits.total_mb + _SPARE_MB) * MIB
        host = self._api.create_host_config(
            auto_remove=True,
            network_mode="none",
            ipc_mode="none",
            init=False,
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=limits.processes + 1,
            tmpfs={"/tmp": f"size={limits.disk_mb}m,mode=1777", "/dev/shm": "size=1m,nr_inodes=128,mode=1777"},
            log_config=LogConfig(type="none"),
        )
        created = self._api.create_container(
            self._image,
            entrypoint=["python3", *PYTHON_ARGUMENTS],
            user="65534:65534",
            hostname="sandbox",
            working_dir="/tmp",
            environment=ENVIRONMENT,
            use_config_proxy=False,
            stdin_open=True,  # It closes when the attached connection does.
            healthcheck={"test": ["NONE"]},
            labels=[_LABEL],
            host_config=host,
        )
        return str(created["Id"])

    def _run(self, container: str, request: bytes, limits: Limits) -> tuple[bytes, bytes]:
        stream = self._api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        connection = getattr(stream, "_sock", stream)  # Over a Unix socket, the SDK gives only the reading half.
        outputs = {STDOUT: bytearray(), STDERR: bytearray()}
        with contextlib.closing(connection), contextlib.closing(stream):
            self._api.start(container)
            connection.sendall(request)
            for output, data in frames_iter(stream, tty=False):  # type: ignore[no-untyped-call]
                outputs[output] += data
        return bytes(outputs[STDOUT]), bytes(outputs[STDERR])
