import asyncio
import contextlib
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import ray

import envwire.ray
from envwire import Client, InvalidRequest, Unauthenticated, Unavailable
from envwire.agents.loops import awaitable
from envwire.ray.cluster import place
from tests.fleet.environments import trail
from tests.fleet.support import TRAIL, Load, port_of
from tests.support import ROOT, eventually, is_gone

pytestmark = pytest.mark.usefixtures("cluster")


def process_at(address):
    listeners = (each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN)
    return psutil.Process(next(each.pid for each in listeners if each.laddr.port == port_of(address)))


def node_of(process):
    return next(parent for parent in process.parents() if parent.name() == "raylet").pid


def has_free_cpus():
    return ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]


@ray.remote(num_cpus=0)
class Player:
    def __init__(self, client):
        self._load = Load(client.env(TRAIL), 50)

    def play_round(self):
        """Checks every step, and gives the ports that the episodes are on."""
        self._load.play_round()
        return set(self._load.ports)


@pytest.fixture
def second_node(cluster):
    yield (node := cluster.add_node(num_cpus=2))
    if node in cluster.worker_nodes:
        cluster.remove_node(node)


def test_losing_one_of_two_nodes_loses_no_episode(cluster, second_node):
    with envwire.ray.serve(TRAIL, options={"length": 5}) as client:
        first = {address: process_at(address) for address in client.addresses()}
        assert len({node_of(process) for process in first.values()}) == 2
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(cluster.head_node.node_id, soft=False)
        player, load = Player.options(scheduling_strategy=here).remote(client), Load(client.env(TRAIL), 200)
        first_ports = set(map(port_of, first))
        eventually(lambda: ray.get(player.play_round.remote()) == first_ports, 90)

        with load.in_background() as until:
            until(lambda: set(load.ports) == first_ports)
            cluster.remove_node(second_node, allow_graceful=False)
            until(lambda: len(ray.get(player.play_round.remote()) - first_ports) == 1)
            until(lambda: len(load.ports) == 2 and set(load.ports) != first_ports)
        assert set(load.ports) == set(map(port_of, client.addresses()))
        assert eventually(lambda: sum(map(is_gone, first.values()))) == 1


def test_a_replica_its_keeper_and_the_directory_each_come_back():
    with envwire.ray.serve(TRAIL, name="phoenix") as client:
        env, actions = client.env(TRAIL), []
        state = env.reset(seed=3)
        directory = ray.get_actor("phoenix", "envwire")
        ray.kill(directory, no_restart=False)
        for victim in (lambda replica: replica, psutil.Process.parent):
            replica = process_at(eventually(client.addresses, 90)[0])
            victim(replica).kill()
            eventually(lambda replica=replica: is_gone(replica))
            actions.append("on")
            state = env.step(state, "on").next_state
            assert state.observation.text == trail(3, actions)
    eventually(has_free_cpus)


def test_secrets_are_fresh_and_in_no_command_line_log_or_runtime_environment(cluster):
    with envwire.ray.serve(TRAIL, replicas=2) as client:
        replicas = [process_at(address) for address in client.addresses()]
        ((key, token),) = {(each.environ()["ENVWIRE_KEY"], each.environ()["ENVWIRE_TOKEN"]) for each in replicas}
        assert len({key, token}) == 2
        with Client(client.addresses()) as stranger, pytest.raises(Unauthenticated):
            stranger.environments()
        assert key.encode() not in pickle.dumps(client)

        shown = [repr(client), str(ray._private.state.actors())]
        shown += [" ".join(each.cmdline()) for replica in replicas for each in (replica, *replica.children())]
        shown += [str(replica.parent().environ()) for replica in replicas]
        logs = Path(cluster.head_node.get_logs_dir_path()).rglob("*")
        shown += [path.read_text(errors="replace") for path in logs if path.is_file()]
        assert not [text[:200] for text in shown if key in text or token in text]
    eventually(lambda: all(map(is_gone, replicas)))


def test_copies_work_anywhere_and_leave_the_replicas_running(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("catalogue.toml").write_text(f'envs.trail.id = "{TRAIL}"')
    with envwire.ray.serve(config="catalogue.toml", workers=1) as client:
        with pickle.loads(pickle.dumps(client)) as copy:
            state = asyncio.run(awaitable(copy.env("trail")).reset(seed=1))
        outside_ray = "import pickle, sys; print(pickle.load(sys.stdin.buffer).reset(seed=1).observation.text)"
        env = client.env("trail")
        printed = subprocess.check_output([sys.executable, "-c", outside_ray], input=pickle.dumps(env))
        assert printed.decode().strip() == trail(1, [])
        in_a_task = ray.remote(lambda env, state: env.step(state, "a").next_state.observation.text)
        assert ray.get(in_a_task.remote(env, state)) == trail(1, ["a"])


def test_the_command_serves_other_jobs_until_it_is_stopped(cluster):
    command = [sys.executable, "-m", "envwire", "ray", TRAIL, "-o", "length=1"]
    variables = os.environ | {"RAY_ADDRESS": cluster.address, "ENVWIRE_TOKEN": "the-operators-own"}
    with subprocess.Popen(command, env=variables, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stdout if line.startswith("listening on"))
            replica = process_at(address)
            for client in (envwire.ray.connect(), Client(address, token="the-operators-own")):
                with client:
                    env = client.env(TRAIL)
                    assert env.step(env.reset(), "a").done
            with pytest.raises(InvalidRequest, match="a fleet named 'envwire' is running"):
                envwire.ray.serve(TRAIL, name="envwire")
            with pytest.raises(InvalidRequest, match="Did you mean 'envwire'"):
                envwire.ray.connect("envwir")
        finally:
            process.send_signal(signal.SIGTERM)
    eventually(lambda: is_gone(replica) and has_free_cpus())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"lenght": 1}}, "length"),
        ({"config": "missing.toml"}, "cannot read the catalogue missing.toml"),
        ({"replicas": 4}, "room for 3 replicas with cpus=1, not 4"),
        ({"cpus": 4}, "room for 0 replicas"),
        ({"replicas": 0}, "above 0"),
        ({"name": "a/b"}, "cannot name a fleet"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_running(settings, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.ray.serve(TRAIL, **settings)
    eventually(has_free_cpus)
    assert not ray.util.list_named_actors(all_namespaces=True)


def test_busy_cpus_are_waited_for_only_so_long():
    with contextlib.ExitStack() as stack:
        everything = ray.util.placement_group([{"CPU": 3}])
        stack.callback(ray.util.remove_placement_group, everything)
        assert everything.wait(60)
        with pytest.raises(Unavailable, match="no free CPUs"):
            envwire.ray.serve(TRAIL, wait_seconds=1)


@pytest.mark.parametrize(
    ("nodes", "replicas", "placed"),
    [
        ({"head": {}, "gpu": {"CPU": 96, "GPU": 8}, "a": {"CPU": 64}, "b": {"CPU": 32}}, None, (["a", "b"], 8)),
        ({"a": {"CPU": 12}, "b": {"CPU": 4}}, 6, (["a", "b", "a", "b", "a", "a"], 2)),
        ({"gpu": {"CPU": 1, "GPU": 1}}, None, (["gpu"], 1)),
    ],
)
def test_replicas_are_spread_over_the_cpu_nodes(monkeypatch, nodes, replicas, placed):
    listed = [{"NodeID": name, "Alive": True, "Resources": resources} for name, resources in nodes.items()]
    monkeypatch.setattr(ray, "nodes", lambda: listed)
    assert place(replicas, None) == placed
