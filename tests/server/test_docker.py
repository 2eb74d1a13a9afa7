"""Pools in containers. Those tests that need an engine start one of their own."""

import asyncio
import contextlib
import io
import os
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import envwire
from envwire import AsyncClient, Client, EnvironmentFailed, InvalidRequest, StepTimeout, WorkerCrashed, testing
from envwire_server.config import load_config
from tests.docker import docker_engine  # noqa: F401
from tests.environments import walk_alone
from tests.support import ROOT, Server, catalogue_of, cli, eventually, is_gone, sample, serve

integration = pytest.mark.integration

FAULTS = {
    "sleep": (StepTimeout, "did not answer in 3 s"),
    "spin": (StepTimeout, "did not answer in 3 s"),
    "segfault": (WorkerCrashed, "took its process down"),
    "hog": (WorkerCrashed, "more than 200 MiB"),
}
CATALOGUE = catalogue_of(pure=("Countdown", {}), replay=("Walk", {}), fork=("Walk", {"branching": "fork"}))
INSPECTOR = """
import os, pathlib, socket
from envwire import Environment, TimeStep
from helper import GREETING

class Inspector(Environment[None]):
    def __init__(self, data=None, separator=None):
        self.data = data

    def reset(self, task, seed):
        return TimeStep(GREETING)

    def step(self, hidden, action):
        try:
            return TimeStep(str(eval(action.text)))
        except OSError as error:
            return TimeStep(error.strerror)
"""


@pytest.fixture(scope="module")
def engine(docker_engine):  # noqa: F811
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", docker_engine.host)
        patch.setenv("ENVWIRE_IMAGE", docker_engine.image)
        yield docker_engine
    assert docker_engine.containers() == []


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {
        "inspector.py": INSPECTOR,
        "helper.py": "from plain.words import GREETING",
        "plain/words.py": "import random\nfrom . import more\nGREETING = more.HELLO",
        "plain/more.py": "HELLO = 'hello'",
        "plain/private.txt": "",
        "data/rows.txt": "one row",
        "data/other.txt": "",
        "out/keep": "",
        "test/unrelated.txt": "",
        ".env": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def shared(project, id="python/inspector:Inspector", settings=None, **options):
    (pool,) = load_config([id], options=options, pool_settings={"runtime": "docker", **(settings or {})}).pools
    sources = [mount.source for mount in pool.place.mounts if not mount.target.startswith("/run/envwire/")]
    return {os.path.relpath(source, project) for source in sources}


def test_only_the_modules_and_data_that_are_named_are_shared(project):
    modules = {"inspector.py", "helper.py", "plain/words.py", "plain/more.py"}
    assert shared(project) == modules
    assert shared(project, files={"train": ["data/rows.txt"]}) == modules | {"data/rows.txt"}
    assert shared(project, "huggingface/data") == {"data"}
    assert shared(project, "gymnasium/Taxi-v4", signals=[{"function": "plain.more:HELLO"}]) == {"plain/more.py"}


@pytest.mark.parametrize(
    "text", ["/", ".", "..", "./", "~/", "/tmp", "/var", "/etc/passwd", "test", "data/..", "a/\0", "a." * 5000, ".:a"]
)
def test_an_option_that_only_looks_like_a_path_shares_nothing(project, text):
    assert shared(project, "gymnasium/Taxi-v4", option=text) == set()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runtime": "process", "image": "mine"}, 'add runtime = "docker"'),
        ({"runtime": "podman"}, "runtime"),
        ({"imag": "mine"}, "Did you mean 'image'"),
        ({"mounts": ["absent"]}, "no such file"),
        ({"mounts": ["data:relative"]}, "PATH:/TARGET"),
        ({"variables": ["ENVWIRE_KEY"]}, "never get ENVWIRE_KEY"),
        ({"variables": ["NAME=secret"]}, "export NAME first"),
    ],
)
def test_bad_settings_are_refused(project, settings, message):
    with pytest.raises(InvalidRequest, match=message):
        shared(project, settings=settings)


def test_a_missing_engine_gets_one_message(tmp_path):
    host = f"unix://{tmp_path}/nothing"
    for verb in (["serve", "--listen=127.0.0.1:0"], ["check"]):
        ran = cli(*verb, sample("Walk"), "--runtime=docker", env={"DOCKER_HOST": host})
        assert (ran.returncode, ran.stderr.count("\n")) == (1, 1), ran.stderr
        assert f"no Docker engine answers at {host}" in ran.stderr


def test_a_missing_extra_gets_one_message(tmp_path):
    (tmp_path / "docker.py").write_text("raise ImportError(\"No module named 'docker'\")")
    env = {"PYTHONPATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/nothing"}
    ran = cli("serve", sample("Walk"), "--runtime=docker", "--listen=127.0.0.1:0", env=env)
    assert ("Install envwire[docker]" in ran.stderr, ran.stderr.count("\n")) == (True, 1), ran.stderr


@integration
def test_an_unfit_image_gets_one_message(engine):
    with tarfile.open(fileobj=(empty := io.BytesIO()), mode="w") as root:
        root.addfile(tarfile.TarInfo("nothing"))
    engine.client.api.import_image_from_data(empty.getvalue(), "empty")
    recipe = f'FROM {engine.image}\nRUN python3 -c "import shutil, msgspec; shutil.rmtree(*msgspec.__path__)"'
    engine.client.images.build(fileobj=io.BytesIO(recipe.encode()), tag="bare", network_mode="none", rm=True)
    for image, message in {"absent": "has no image 'absent'", "empty": "python3", "bare": r"envwire\[server\]"}.items():
        with pytest.raises(InvalidRequest, match=message):
            envwire.make(sample("Walk"), runtime={"image": image, "workers": 1})
        assert engine.containers() == []


@integration
def test_a_container_has_what_it_needs_and_no_more(engine, project, monkeypatch):
    monkeypatch.setenv("PASSED_ON", "yes")
    monkeypatch.setenv("KEPT_BACK", "no")
    runtime = {"workers": 1, "mounts": [Path("out:/out:rw")], "variables": ["PASSED_ON"], "memory_mb": 512}
    with envwire.make("python/inspector:Inspector", runtime=runtime, data="data/rows.txt", separator="/") as env:
        state = env.reset()
        expected = {
            "GREETING": "hello",
            "open(self.data).read()": "one row",
            "open(self.data, 'a')": "Read-only file system",
            "open('/new', 'w')": "Read-only file system",
            "os.listdir('data')": "['rows.txt']",
            "sorted(set(os.listdir()) - {'__pycache__'})": "['data', 'helper.py', 'inspector.py', 'plain']",
            "pathlib.Path('/tmp/scratch').write_text('abc')": "3",
            "pathlib.Path('/out/result').write_text('abc')": "3",
            "[name for name in ('PASSED_ON', 'KEPT_BACK', 'ENVWIRE_KEY') if name in os.environ]": "['PASSED_ON']",
            "os.environ['PYTHONHASHSEED']": "0",
            "{'eth0'} & {name for _, name in socket.if_nameindex()}": "set()",
            "'CapEff:\\t0000000000000000' in open('/proc/self/status').read()": "True",
        }
        assert {code: env.step(state, code).next_state.observation.text for code in expected} == expected
        (container,) = engine.containers()
        limits = container.attrs["HostConfig"]
        assert (limits["NetworkMode"], limits["Memory"], limits["PidsLimit"]) == ("none", 2048 * 2**20, 1280)
        assert "PASSED_ON" not in str(container.attrs)
    assert ((project / "out/result").read_text(), engine.containers()) == ("abc", [])


@integration
def test_a_pool_may_have_a_network(engine, project):
    engine.client.networks.create("private", internal=True)
    with envwire.make("python/inspector:Inspector", runtime={"workers": 1, "network": "private"}) as env:
        assert "eth0" in env.step(env.reset(), "socket.if_nameindex()").next_state.observation.text


@integration
def test_a_state_moves_between_a_container_and_a_process(engine):
    with envwire.make(sample("Walk"), runtime="docker") as contained, envwire.make(sample("Walk")) as plain:
        state = contained.step(contained.reset(seed=1), "a").next_state
        assert plain.step(state, "b").next_state.observation.text == walk_alone(1, "ab")[-1]
        assert engine.containers()


@integration
@pytest.mark.parametrize("branching", ["replay", "fork"])
def test_check_passes_in_containers(engine, branching):
    ran = cli("check", sample("Walk"), "--runtime=docker", f"--image={engine.image}", "-o", f"branching={branching}")
    assert (ran.returncode, engine.containers()) == (0, []), ran.stdout + ran.stderr


@integration
def test_check_finds_faults_in_containers(engine):
    assert not testing.check(sample("Unrepeatable"), runtime="docker").passed
    with pytest.raises(InvalidRequest, match="has no image"):
        testing.check(sample("Walk"), runtime={"image": "absent"})


@integration
@pytest.mark.parametrize("start", [envwire.make, testing.check])
def test_an_extra_that_the_image_lacks_is_traced_to_the_image(engine, start):
    with pytest.raises(InvalidRequest, match=rf"envwire\[gymnasium\].*only the image '{engine.image}'"):
        start("gymnasium/FrozenLake-v1", runtime={"workers": 1})


@integration
def test_a_crash_while_loading_is_reported(engine, tmp_path):
    (tmp_path / "order.txt").write_text("_exit")
    with pytest.raises(EnvironmentFailed, match="exit status 3"):
        envwire.make(sample("NeedsFile"), runtime={"workers": 1}, path=str(tmp_path / "order.txt"))


async def play(env, seed, actions):
    texts = [(state := await env.reset(seed=seed)).observation.text]
    for action in actions:
        state = (await env.step(state, action)).next_state
        texts.append(state.observation.text)
    return texts


@pytest.fixture(scope="class")
def server(engine):
    pool = f'[pools.python]\nruntime = "docker"\nimage = "{engine.image}"\nmemory_mb = 200'
    with serve(catalogue=CATALOGUE + pool, workers=2, timeout=3) as server:
        yield server
    assert engine.containers() == []


@integration
class TestAPool:
    @pytest.mark.parametrize("fault", FAULTS)
    @pytest.mark.parametrize("name", ["replay", "fork"])
    async def test_a_fault_fails_one_call(self, server, name, fault):
        async with AsyncClient(server.address) as client:
            env = await client.env(name)
            episodes = [play(env, 0, ["a", fault]), *(play(env, seed, "abcd") for seed in range(15))]
            failure, *outcomes = await asyncio.gather(*episodes, return_exceptions=True)
        kind, message = FAULTS[fault]
        assert (type(failure), message in str(failure)) == (kind, True), failure
        assert outcomes == [walk_alone(seed, "abcd") for seed in range(15)]

    @pytest.mark.parametrize(("action", "how"), [("segfault", "Segmentation fault"), ("_exit", "exit status 3")])
    def test_a_crash_is_named(self, server, action, how):
        with Client(server.address) as client, pytest.raises(WorkerCrashed, match=how):
            client.env("pure").step(client.env("pure").reset(), action)

    @pytest.mark.parametrize("name", ["replay", "fork"])
    def test_killed_containers_lose_no_episode(self, engine, server, name):
        with Client(server.address) as client, ThreadPoolExecutor(1) as thread:
            env = client.env(name)
            starts = env.reset_many([(0, seed) for seed in range(16)])
            states = [result.next_state for result in env.step_many([(state, "a") for state in starts])]
            running = thread.submit(env.step_many, [(state, "sleep 0.2") for state in states])
            for container in engine.containers():
                container.kill()
            for action, results in [("sleep 0.2", running.result()), ("b", env.step_many([(s, "b") for s in states]))]:
                texts = [result.next_state.observation.text for result in results]
                assert texts == [walk_alone(seed, ["a", "x" * len(action)])[-1] for seed in range(16)]

    def test_a_paused_container_is_replaced(self, engine, server):
        with Client(server.address) as client:
            env = client.env("replay")
            states = env.reset_many([(0, seed) for seed in range(32)])
            paused = engine.containers()[0]
            paused.pause()
            results = env.step_many([(state, "a") for state in states])
        assert [result.next_state.observation.text for result in results] == [walk_alone(n, "a")[1] for n in range(32)]
        assert paused not in engine.containers()


@integration
@pytest.mark.parametrize("keepers_too", [False, True])
def test_no_container_outlives_a_killed_server_whose_worker_holds_the_gil(engine, keepers_too):
    with serve(sample("Walk"), runtime="docker", workers=1) as server, ThreadPoolExecutor(1) as thread:
        with Client(server.address) as client:
            env = client.env(sample("Walk"))
            state = env.step(env.reset(), "spawn").next_state
            (container,), (keeper,) = engine.containers(), server.workers()
            inside = psutil.Process(container.attrs["State"]["Pid"]).children(recursive=True)
            before = inside[0].cpu_times().user
            thread.submit(env.step, state, "spin")
            eventually(lambda: inside[0].cpu_times().user > before + 0.2)
            if keepers_too:
                keeper.suspend()
            server.kill()
            if keepers_too:
                keeper.kill()
            eventually(lambda: not engine.containers() and all(map(is_gone, [keeper, *inside])))


@integration
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["create", "start"])
def test_no_container_outlives_a_server_that_is_still_starting(engine, tmp_path, moment, how):
    (tmp_path / "order.txt").write_text("spin")
    (scratch := tmp_path / "scratch").mkdir()
    arguments = [sample("NeedsFile"), "--runtime=docker", "--workers=2", "-o", f"path={tmp_path}/order.txt"]
    server = Server(arguments, {"TMPDIR": str(scratch)}, ROOT)
    with contextlib.closing(engine.client.events(filters={"event": moment, "type": "container"})) as events:
        server.launch()
        next(events)
    keepers = server.workers()
    server.process.send_signal(how)
    eventually(lambda: all(map(is_gone, keepers)))
    server.stop()
    assert (len(keepers), engine.containers(), list(scratch.iterdir())) == (2, [], [])
