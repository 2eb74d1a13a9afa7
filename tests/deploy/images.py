"""The images that deploy/ names, made without a registry."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.fleet.support import program
from tests.support import ROOT


def build_envwire(engine, folder):
    """deploy/Dockerfile. Its base here is the tests' image, with pip and a folder of wheels in the place of envwire."""
    wanted = ["pip", "hatchling", "gymnasium[classic-control]", "pillow"]
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder, *wanted], check=True)
    (folder / "Dockerfile").write_text(f"""
        FROM {engine.image}
        COPY *.whl /wheels/
        ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
        RUN python3 "$(echo /wheels/pip-*.whl)/pip" install pip
        RUN python3 -c "import site, glob, shutil; \\
            [shutil.rmtree(path) for path in glob.glob(site.getsitepackages()[0] + '/envwire*')]"
    """)
    offline = {"network_mode": "none", "forcerm": True, "rm": True}
    engine.client.images.build(path=str(folder), tag="base", **offline)
    arguments = {"BASE": "base", "EXTRAS": "gymnasium"}
    engine.client.images.build(
        path=str(ROOT), dockerfile="deploy/Dockerfile", tag="envwire", buildargs=arguments, **offline
    )
    return "envwire"


def import_haproxy(engine, folder):
    """This machine's HAProxy with its libraries, run by a plain user as in the official image."""
    binary = program("haproxy")
    with tarfile.open(archive := Path(folder, "haproxy.tar"), "w", dereference=True) as root:
        root.add(binary, "bin/haproxy")
        for library in re.findall(r"\s(/\S+)", subprocess.check_output(["ldd", binary], text=True)):
            root.add(library)
    engine.client.api.import_image_from_file(str(archive), "haproxy-test", changes=["ENV PATH=/bin", "USER 99"])
    return "haproxy-test"
