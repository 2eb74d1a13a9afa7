"""The files that this Python needs in order to run, and where a sandbox sees them."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

_PREFIX = Path("/python")
EXECUTABLE = str(_PREFIX / "bin/python")
LIBRARIES = "/libraries"

# Each library is one more mount in every run, and these are of no use without a terminal or a screen.
_NEEDLESS = ("_curses", "_dbm", "_gdbm", "_test", "_tkinter", "nis.", "readline.")
_LOADED = re.compile(r"^\t(?:(\S+) => )?(/.*) \(0x", re.MULTILINE)


def mount_arguments() -> list[str]:
    """For bubblewrap: the interpreter, its standard library without installed packages, and its C libraries."""
    executable, standard = os.path.realpath(sys.executable), Path(os.__file__).parent
    if sys.prefix != sys.base_prefix:  # A virtual environment's own may be a copy.
        executable = os.path.realpath(sys._base_executable)  # type: ignore[attr-defined]
    inside = _PREFIX / sys.platlibdir / standard.name
    mounts = {EXECUTABLE: executable, str(inside): str(standard)} | _libraries(executable, standard)
    arguments = []
    for folder in sorted({str(parent) for target in mounts for parent in Path(target).parents[:-1]}):
        arguments += ["--dir", folder]  # Those that bubblewrap makes by itself are closed to other users.
    for target, source in mounts.items():
        arguments += ["--ro-bind", source, target]
    for packages in (standard / "site-packages", standard / "dist-packages"):
        if packages.is_dir():
            arguments += ["--tmpfs", str(inside / packages.name), "--remount-ro", str(inside / packages.name)]
    return arguments


def _libraries(executable: str, standard: Path) -> dict[str, str]:
    """Asks the dynamic loader, as `ldd` does, but about all extension modules at once."""
    folder = standard / "lib-dynload"
    extensions = [path.name for path in folder.glob(f"*{sysconfig.get_config_var('SHLIB_SUFFIX')}")]
    wanted = [f"./{name}" for name in sorted(extensions) if not name.startswith(_NEEDLESS)]
    listing = subprocess.run(
        [executable],
        env={
            "LD_TRACE_LOADED_OBJECTS": "1",
            "LD_PRELOAD": " ".join([*wanted, "libgcc_s.so.1"]),  # Threads load the last one when they exit.
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        },
        cwd=folder if wanted else "/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    ).stdout
    # Only the loader itself has no name beside its path, and it must stay where it is.
    return {f"{LIBRARIES}/{name}" if name else path: path for name, path in _LOADED.findall(listing)}
