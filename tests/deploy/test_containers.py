"""The image and the Compose file, on a real Docker engine."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from envwire import testing
from tests.certificates import Authority
from tests.deploy import images
from tests.docker import running_engine
from tests.fleet.support import program
from tests.support import ROOT, eventually

pytestmark = [pytest.mark.integration, pytest.mark.timeout(900)]

LAKE = "gymnasium/FrozenLake-v1"
SECRETS = {"ENVWIRE_KEY": "k" * 32, "ENVWIRE_TOKEN": "the-token"}
HEALTH_CHECK = ["python3", "/opt/envwire/health.py"]
WALK = f"""
import envwire
env = envwire.Client("127.0.0.1:50051").env({LAKE!r})
print(env.step(env.reset(), "down").next_state.metadata.step)
"""


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    program("dockerd")
    if os.geteuid() != 0:
        pytest.skip("needs root")
    with running_engine() as engine:
        images.build_envwire(engine, tmp_path_factory.mktemp("base"))
        yield engine


@contextlib.contextmanager
def replica(engine, variables, **settings):
    """With the limits that deploy/kubernetes sets."""
    limits = {"read_only": True, "tmpfs": {"/tmp": ""}, "cap_drop": ["ALL"], "security_opt": ["no-new-privileges"]}
    container = engine.client.containers.run(
        "envwire", [LAKE], environment=variables, network_mode="none", detach=True, **limits, **settings
    )
    try:
        yield container
    finally:
        container.remove(force=True)


def becomes_healthy(container):
    def health():
        container.reload()
        assert container.status == "running", container.logs().decode()
        return container.health == "healthy"

    return eventually(health, 180)


def test_the_image_serves_as_a_plain_user_and_stops_cleanly(engine):
    with replica(engine, SECRETS) as container:
        assert becomes_healthy(container)
        assert container.exec_run(["python3", "-c", WALK]).output == b"1\n"
        assert {user for user, *_ in container.top()["Processes"]} == {"10001"}
        container.stop(timeout=60)
        assert container.wait()["StatusCode"] == 0


def test_it_does_not_serve_without_secrets(engine):
    with replica(engine, {}) as container:
        assert container.wait()["StatusCode"] == 1
        assert b"ENVWIRE_KEY and ENVWIRE_TOKEN must be set" in container.logs()


@pytest.mark.parametrize("mutual", [False, True])
def test_the_health_check_works_over_tls(engine, tmp_path, mutual):
    authority = Authority(tmp_path)
    variables = SECRETS | authority.server_variables(mutual=mutual, hosts=["envwire"])
    variables |= {"ENVWIRE_TLS_CA": authority.ca, "ENVWIRE_TLS_SERVER_NAME": "envwire"}
    if mutual:
        variables["ENVWIRE_TLS_CLIENT_CERT"], variables["ENVWIRE_TLS_CLIENT_KEY"] = authority.issue("probe")
    tmp_path.chmod(0o755)
    inside = {name: value.replace(str(tmp_path), "/tls") for name, value in variables.items()}
    with replica(engine, inside, volumes=[f"{tmp_path}:/tls:ro"]) as container:
        assert becomes_healthy(container)
        status, output = container.exec_run(HEALTH_CHECK, environment={"ENVWIRE_TLS_SERVER_NAME": "another"})
        assert status == 1
        assert b"no answer" in output


def test_the_health_check_fails_where_nothing_serves(engine):
    container = engine.client.containers.run("envwire", entrypoint=HEALTH_CHECK, network_mode="none", detach=True)
    assert container.wait()["StatusCode"] == 1
    assert b"no answer" in container.logs()


def test_the_same_image_runs_a_pools_workers(engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", engine.host)
    testing.assert_passes(LAKE, runtime={"image": "envwire"})


def test_compose_balances_over_three_replicas_and_outlives_one(engine, tmp_path):
    variables = os.environ | SECRETS | {"DOCKER_HOST": engine.host, "ENVWIRE_IMAGE": "envwire"}
    variables["HAPROXY_IMAGE"] = images.import_haproxy(engine, tmp_path)
    compose = [program("docker-compose"), "--file", ROOT / "deploy/compose/compose.yaml"]
    # The port is published in the engine's own network.
    daemon = Path(engine.host.removeprefix("unix://")).with_name("pid").read_text()
    beside_engine = [program("nsenter"), "--net", "--target", daemon]
    subprocess.run([*beside_engine, program("ip"), "link", "set", "lo", "up"], check=True)
    try:
        subprocess.run([*compose, "up", "--wait"], env=variables, check=True)
        caller = [*beside_engine, sys.executable, "-m", "tests.deploy.outlive"]
        subprocess.run([*caller, *compose, "kill", "replica-2"], env=variables, cwd=ROOT, check=True)
        subprocess.run([*compose, "stop"], env=variables, check=True)
        replicas = [engine.client.containers.get(f"envwire-replica-{number}-1") for number in (1, 2, 3)]
        assert [each.wait()["StatusCode"] for each in replicas] == [0, 137, 0]
    finally:
        subprocess.run([*compose, "logs", "--tail=20"], env=variables)
        subprocess.run([*compose, "down"], env=variables)
