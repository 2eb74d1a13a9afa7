"""Which of the host's files a container sees: those that its pool lists, and those that its environments name."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envwire import InvalidRequest
from envwire_server.launching import own_packages
from envwire_server.pool.containers import modules
from envwire_server.worker import adapters
from envwire_server.worker.assignment import Entry

HOME = "/tmp"
OWN_CODE = "/run/envwire/lib"
_IMAGES_OWN = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr/bin", "/usr/lib")


class Mount(NamedTuple):
    source: str
    target: str
    read_only: bool = True


def parse(text: str, folder: Path) -> Mount:
    """`PATH[:TARGET][:ro|:rw]`, with `PATH` relative to `folder`."""
    path, *rest = text.split(":")
    mode = rest.pop() if rest and rest[-1] in ("ro", "rw") else "ro"
    if not path or len(rest) > 1 or not all(map(os.path.isabs, rest)):
        raise InvalidRequest(f"cannot read the mount {text!r}: write PATH or PATH:/TARGET, and add :rw to allow writes")
    mount = _in_place(path, folder)
    if not os.path.exists(mount.source):
        raise InvalidRequest(f"cannot mount {mount.source}: there is no such file or folder")
    return Mount(mount.source, os.path.normpath(rest[0]) if rest else mount.target, mode == "ro")


def own_code() -> Iterator[Mount]:
    """The server's envwire stands in for the image's, so that both ends of the link are of one version."""
    return (Mount(str(package), f"{OWN_CODE}/{package.name}") for package in own_packages())


def needed_by(entries: Sequence[Entry]) -> tuple[list[Mount], list[str]]:
    """The modules and data that ids and options name, and the folders from which those modules are imported."""
    mounts: list[Mount] = []
    python_path: dict[str, None] = {}
    for entry in entries:
        _, name = adapters.split(entry.id)
        folders = [Path(folder) for folder in (entry.folder, os.getcwd()) if folder]
        options = list(_texts(entry.options))
        for root, module in modules.named_by([name, *options], folders):
            mounts.append(Mount(str(module), str(module)))
            python_path[str(root)] = None
        mounts += _data(name, folders, anywhere=True)
        for text in options:
            if "/" in text or "." in text:  # A bare word, as in split="test", is no path.
                mounts += _data(text, folders, anywhere=False)
    return mounts, list(python_path)


def combine(given: Sequence[Mount], needed: Sequence[Mount]) -> list[Mount]:
    """Leaves out what is needed and already there, where it would hide a part of a writable mount."""
    mounts = list(given)
    for mount in sorted(needed):
        if not any(Path(mount.target).is_relative_to(other.target) for other in mounts):
            mounts.append(mount)
    return mounts


def _data(text: str, folders: Sequence[Path], *, anywhere: bool) -> list[Mount]:
    """A text may look like a path by chance, as a separator "/" does, so a whole folder is seldom taken on trust."""
    for folder in folders:
        mount = _in_place(text, folder)
        path = Path(mount.source)
        if any(map(path.is_relative_to, _IMAGES_OWN)):
            continue
        if os.path.isfile(path):
            return [mount]
        if os.path.isdir(path) and not any(wide.is_relative_to(path) for wide in (*folders, Path.home(), Path(HOME))):
            return [mount] if anywhere or any(map(path.is_relative_to, folders)) else []
    return []


def _in_place(text: str, folder: Path) -> Mount:
    """Mounted where the same text finds it in the container."""
    if text == "~" or text.startswith("~/"):
        return Mount(os.path.abspath(f"{Path.home()}{text[1:]}"), os.path.abspath(HOME + text[1:]))
    path = os.path.abspath(folder / text)
    return Mount(path, path)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
