"""Real installs into fresh virtual environments, used from outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, sample, serve

pytestmark = [pytest.mark.integration, pytest.mark.timeout(900)]

UV = Path(sys.executable).with_name("uv")
SERVE_AND_STEP = """
import subprocess, sys, envwire
command = [sys.executable.replace("bin/python", "bin/envwire"), "serve", "gymnasium/Taxi-v4", "--listen=127.0.0.1:0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        env = envwire.Client(server.stdout.readline().split()[-1]).env("gymnasium/Taxi-v4")
        print(env.step(env.reset(seed=1), "0").rewards.total, "site-packages" in envwire.__file__)
    finally:
        server.terminate()
"""
STEP_BOTH_WAYS = """
import asyncio, sys, envwire
address, name = sys.argv[1:]
state = envwire.Client(address).env(name).reset()
async def step():
    async with envwire.AsyncClient(address) as client:
        return await (await client.env(name)).step(envwire.State.from_bytes(state.to_bytes()), "")
print(asyncio.run(step()).next_state.observation.text)
"""

# What a user who asks for one extra goes on to load.
LOADED_WITH = {
    "server": ["envwire_server.gateway.server", "envwire_server.probe.handle", "envwire_adapters.python"],
    "eval": [
        *("envwire.agents.openai_policy", "envwire.agents.anthropic_policy", "envwire.evaluation.running"),
        *("envwire.evaluation.rescoring", "envwire.evaluation.terminal", "envwire.pages.report"),
    ],
    "ui": ["envwire.loopback", "envwire.pages.playground"],
    "training": ["envwire.training", "datasets"],
    "tools": ["envwire_adapters.toolbox"],
    "judge": ["envwire_server.worker.added.judge"],
    "docker": ["envwire_server.pool.containers.keeper"],
    "mcp": ["envwire_adapters.mcp", "envwire.mcp.serving"],
    "code": ["envwire_adapters.code"],
    "gymnasium": ["envwire_adapters.gymnasium"],
    "huggingface": ["envwire_adapters.huggingface"],
    "reasoning-gym": ["envwire_adapters.reasoning_gym"],
}


def run(*command, cwd=None):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, text=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def python(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    yield tmp_path / "venv/bin/python"
    shutil.rmtree(tmp_path / "venv")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_serves_and_steps(python, wheel, tmp_path, source):
    place = wheel.as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"  # Older pips want a host.
    run(python, "-m", "pip", "install", "--quiet", f"envwire[gymnasium] @ {place}")
    assert run(python, "-c", SERVE_AND_STEP, cwd=tmp_path) == "-1.0 True\n"


@pytest.mark.parametrize("extra", LOADED_WITH)
def test_an_extra_is_enough_alone(wheel, tmp_path, extra):
    python = tmp_path / "venv/bin/python"
    run(UV, "venv", "--quiet", "--python", sys.executable, tmp_path / "venv")
    run(UV, "pip", "install", "--quiet", "--python", python, f"envwire[{extra}] @ {wheel.as_uri()}")
    run(python, "-c", f"import {', '.join(LOADED_WITH[extra])}", cwd=tmp_path)
    assert "Serve environments over gRPC." in run(python, "-m", "envwire", cwd=tmp_path)
    shutil.rmtree(tmp_path / "venv")


@pytest.mark.parametrize(
    "pins", [["protobuf==4.25.9", "grpcio==1.62.3"], ["protobuf", "grpcio"]], ids=["old", "newest"]
)
def test_the_base_install_upgrades_nothing_and_works(python, wheel, tmp_path, pins):
    if sys.version_info >= (3, 13) and "==" in pins[0]:
        pytest.skip("grpcio 1.62 has no wheel for this Python")
    run(python, "-m", "pip", "install", "--quiet", *pins)
    before = set(run(python, "-m", "pip", "freeze").splitlines())
    run(python, "-m", "pip", "install", "--quiet", wheel)
    after = set(run(python, "-m", "pip", "freeze").splitlines())
    assert (before <= after, len(after - before)) == (True, 2)  # envwire and msgpack.
    with serve(sample("Countdown"), workers=1) as server:
        assert run(python, "-c", STEP_BOTH_WAYS, server.address, sample("Countdown"), cwd=tmp_path) == "2 left\n"
    for command in (["serve", "gymnasium/Taxi-v4"], ["play", "gymnasium/Taxi-v4"]):
        refusal = subprocess.run([python, "-m", "envwire", *command], capture_output=True, text=True, cwd=tmp_path)
        assert ("Install envwire[server]" in refusal.stderr, "Traceback" in refusal.stderr) == (True, False)
