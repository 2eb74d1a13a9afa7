"""A real Docker engine of the tests' own, and an image for it that is made from this interpreter.

Import `docker_engine` into a test module to use it. Nothing is pulled, and no other engine is touched.
"""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import docker
import pytest
from packaging.requirements import Requirement

from tests.support import ROOT, eventually

_PROGRAMS = ("sh", "cat", "env", "sleep", "timeout")
_LIBRARY = f"usr/local/lib/python{sysconfig.get_python_version()}"
_UNWANTED = re.compile(r"/(site-packages|test|idlelib|tkinter|config-3[^/]*)$|\.opt-\d\.pyc$")


@dataclass(frozen=True)
class Engine:
    host: str
    """For DOCKER_HOST."""
    client: docker.DockerClient
    image: str = "envwire-test"
    """Has Python, NumPy and envwire[server]."""

    def containers(self):
        """Running or not."""
        return self.client.containers.list(all=True, ignore_removed=True)


@pytest.fixture(scope="session")
def docker_engine():
    if not shutil.which("dockerd") or os.geteuid() != 0:
        pytest.skip("needs root and dockerd, as from Debian's docker.io")
    with running_engine() as engine:
        yield engine


@contextlib.contextmanager
def running_engine():
    with tempfile.TemporaryDirectory(prefix="dockerd-") as folder, open(f"{folder}/log", "w+") as log:
        host = f"unix://{folder}/socket"
        Path(folder, "daemon.json").write_text("{}")
        # Its own network and /run keep it from the machine's firewall, and from a containerd that runs there.
        command = f"""
            mount -t tmpfs tmpfs /run && exec dockerd --host {host} --config-file {folder}/daemon.json \
            --data-root {folder}/data --exec-root {folder}/exec --pidfile {folder}/pid --shutdown-timeout 1 \
            --iptables=false --ip-forward=false --ip-masq=false --bridge=none
        """
        daemon = subprocess.Popen(
            ["setpriv", "--pdeathsig", "TERM", "unshare", "-n", "-m", "sh", "-c", command], stdout=log, stderr=log
        )

        def is_listening():
            assert daemon.poll() is None, Path(log.name).read_text()
            return Path(folder, "socket").exists()

        try:
            eventually(is_listening, 60)
            with contextlib.closing(docker.DockerClient(host, timeout=120)) as client:
                engine = Engine(host, client)
                _import_image(engine, Path(folder, "image.tar"))
                yield engine
        finally:
            daemon.terminate()
            daemon.wait(60)


def _import_image(engine, path):
    shutil.copy(_cached_root(), path)
    with tarfile.open(path, "a", dereference=True) as root:
        for package in ROOT.glob("*/envwire*/py.typed"):
            root.add(package.parent, f"{_LIBRARY}/site-packages/{package.parent.name}")
        _add_distribution(root, metadata.distribution("envwire"))
    engine.client.api.import_image_from_file(str(path), engine.image, changes=["ENV PATH=/usr/local/bin:/bin"])


def _cached_root():
    """A tar file of all but envwire itself."""
    needed = _dependencies("envwire", "server") | {"numpy"}
    distributions = [metadata.distribution(name) for name in sorted(needed)]
    recipe = [sys.version, Path(__file__).read_text(), [(each.name, each.version) for each in distributions]]
    path = ROOT / ".tools" / f"docker-root-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}.tar"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        with tarfile.open(draft, "w", dereference=True) as root:
            _fill(root, distributions)
        draft.rename(path)
    return path


def _fill(root, distributions):
    stdlib = Path(sysconfig.get_path("stdlib"))
    programs = {f"bin/{name}": shutil.which(name) for name in _PROGRAMS}
    programs |= {"usr/local/bin/python": sys.executable, "usr/local/bin/python3": sys.executable}
    for name, path in programs.items():
        root.add(path, name)
    root.add(stdlib, _LIBRARY, filter=lambda member: None if _UNWANTED.search(member.name) else member)
    binaries = [*programs.values(), *stdlib.glob("lib-dynload/*.so")]
    for distribution in distributions:
        binaries += [path for path in _add_distribution(root, distribution) if path.suffix == ".so"]
    linked = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    for name, path in dict(re.findall(r"\t(\S+) => (/\S+)", linked)).items():
        if "site-packages" not in path:
            root.add(path, f"usr/lib/{Path(name).name}")
    for loader in set(re.findall(r"\t(/\S+)", linked)):
        root.add(loader)
    scratch = tarfile.TarInfo("tmp")
    scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
    root.addfile(scratch)


def _add_distribution(root, distribution):
    files = [file for file in distribution.files if file.parts[0] != ".." and file.suffix != ".pth"]
    for file in files:
        if file.locate().exists():
            root.add(file.locate(), f"{_LIBRARY}/site-packages/{file}")
    return [file.locate() for file in files]


def _dependencies(name, *extras):
    names = set()
    for needed in map(Requirement, metadata.requires(name) or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            names |= {needed.name} | _dependencies(needed.name, *needed.extras)
    return names
