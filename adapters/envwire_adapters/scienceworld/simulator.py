"""One JVM for all of a worker's episodes. The library's wrapper starts one, of up to 2 GB, for each."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from py4j.protocol import Py4JError, Py4JJavaError
from scienceworld.constants import BASEPATH, JAR_PATH

from envwire import InvalidRequest, Unavailable

_JAVA_OPTIONS = (
    "-XX:+UseSerialGC",
    "-Xms64m",
    "-XX:+ExitOnOutOfMemoryError",  # The simulator would catch it, and score the episode as failed.
    # The simulator walks sets of objects in the order of their identity hashes. With equal hashes it repeats itself.
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:hashCode=2",
)


class Simulator:
    """Starts the JVM again when it has ended."""

    def __init__(self, memory_mb: int) -> None:
        if not shutil.which("java"):
            raise InvalidRequest("ScienceWorld needs `java` on the path: install a JRE, such as default-jre-headless")
        self._memory_mb = memory_mb
        self._machine = _Machine(memory_mb)

    def new_world(self) -> "World":
        if not self._machine.is_running():
            self._machine.close()
            self._machine = _Machine(self._memory_mb)
        return World(self._machine)

    def close(self) -> None:
        self._machine.close()


class World:
    """One of the library's `PythonInterface`s, with its own share of what the simulator keeps in globals."""

    def __init__(self, machine: "_Machine") -> None:
        self._machine, self._object_count, self._simplifications = machine, 0, ""
        with machine.reached() as java:
            self._generator = java.java.util.Random()
            machine.generator_field.set(machine.random, self._generator)  # The constructor draws from it.
            self._interface = java.scienceworld.runtime.pythonapi.PythonInterface()

    @contextmanager
    def entered(self) -> Iterator[Any]:
        machine = self._machine
        with machine.reached():
            machine.generator_field.set(machine.random, self._generator)
            assign(machine.object_ids, "count", self._object_count)
            machine.simplifier.parseSimplificationStr(self._simplifications)
            yield self._interface
            self._simplifications = machine.simplifier.getSimplificationsUsed()
            self._object_count = machine.object_ids.count()

    def fetch(self, lines: Any) -> list[str]:
        """A Java list in one round trip, where iterating over it would take one for each item."""
        with self._machine.reached() as java:
            text = java.String.join("\n", lines)
        self._machine.free(lines)
        return list(text.splitlines())

    def close(self) -> None:
        self._machine.free(self._interface)


def assign(scala_object: Any, name: str, value: object) -> None:
    getattr(scala_object, f"{name}_$eq")(value)


class _Machine:
    def __init__(self, memory_mb: int) -> None:
        port, token, self._process = launch_gateway(
            classpath=JAR_PATH,
            javaopts=[f"-Xmx{memory_mb}m", *_JAVA_OPTIONS],
            cwd=BASEPATH,
            die_on_exit=True,
            enable_auth=True,  # Or any user of this computer could run code in it.
            return_proc=True,
        )
        self._gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token.decode()))
        self.random = _singleton(self._gateway.jvm.scala.util, "Random")
        self.object_ids = _singleton(self._gateway.jvm.util, "UniqueIdentifier")
        self.simplifier = _singleton(self._gateway.jvm.main.scala.scienceworld.runtime, "SimplifierProcessor")
        self.generator_field = self.random.getClass().getSuperclass().getDeclaredField("self")
        self.generator_field.setAccessible(True)

    def is_running(self) -> bool:
        return self._process.poll() is None

    @contextmanager
    def reached(self) -> Iterator[Any]:
        """A JVM that has ended is an outage: the SDK tries again, and the episode is replayed in a new one."""
        outage = Unavailable("ScienceWorld's JVM has ended; if it keeps doing so, raise the option 'java_memory_mb'")
        if not self.is_running():
            raise outage
        try:
            yield self._gateway.jvm
        except Py4JJavaError:
            raise
        except Py4JError as error:
            raise outage from error

    def free(self, java_object: Any) -> None:
        """Py4J's proxies are cycles, so Java would keep the object until Python next collects its garbage."""
        if self.is_running():
            self._gateway.detach(java_object)

    def close(self) -> None:
        self._gateway.shutdown()
        self._process.kill()
        self._process.wait()


def _singleton(package: Any, name: str) -> Any:
    return getattr(getattr(package, f"{name}$"), "MODULE$")
