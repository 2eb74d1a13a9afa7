"""Three replicas in a list, and behind real nginx and HAProxy."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from envwire import AsyncClient, Client, State, Unauthenticated
from envwire.v1 import envwire_pb2 as pb
from envwire.v1.envwire_pb2_grpc import EnvironmentServiceStub
from tests.certificates import Authority
from tests.fleet.environments import trail
from tests.fleet.support import Load, balancer, port_of, program, replicas
from tests.support import ROOT, eventually

pytestmark = pytest.mark.integration
every_way = pytest.mark.parametrize("way", ["list", "nginx", "haproxy"])


@every_way
def test_two_thousand_episodes_go_through_a_rolling_restart_and_a_kill(way):
    with replicas(3, length=8) as servers, balancer(way, servers) as address, Client(address) as client:
        load = Load(client.env("trail"), 2000)
        for _ in range(12):
            load.play_round()
        even = load.steps.total() / 3
        print(f"shares {[round(steps / even, 3) for steps in load.steps.values()]}, {load.replayed} replayed")
        assert [0.7 * even < steps < 1.3 * even for steps in load.steps.values()] == [True] * 3
        assert load.replayed < 0.02 * load.steps.total()

        with load.in_background() as until:
            for server, end in [*((server, server.stop) for server in servers), (servers[0], servers[0].kill)]:
                port, names = port_of(server.address), len(load.steps)
                assert not end()
                server.start()
                until(lambda port=port, names=names: len(load.steps) > names and load.ports[port] > 0.7 * 2000 / 3)
        assert load.replayed > 0


@every_way
def test_leases_and_large_and_slow_steps_cross_a_drain(way):
    with replicas(3) as servers, balancer(way, servers) as address, Client(address) as client:
        env, actions = client.env("leased"), ["x" * 5_000_000, "sleep 0.1", "end"]
        states = env.reset_many([(0, 0)] * 3)
        servers[0].process.terminate()
        for action in actions:
            states = [result.next_state for result in env.step_many([(state, action) for state in states])]
        assert {state.observation.text for state in states} == {trail(0, actions)}
        assert servers[0].process.wait(60) == 0


@every_way
async def test_new_leases_miss_a_replica_that_drained_while_the_loop_was_blocked(way):
    with replicas(3) as servers, balancer(way, servers) as address:
        async with AsyncClient(address) as client:
            env = await client.env("leased")
            assert servers[0].stop() == 0
            assert [type(state) for state in await env.reset_many([(0, 0)] * 6)] == [State] * 6


@pytest.mark.parametrize("way", ["nginx", "haproxy", "haproxy tcp"])
def test_tls_and_a_token_go_through_a_balancer(way, tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("balancer")
    (both := tmp_path / "both.pem").write_text(Path(cert).read_text() + Path(key).read_text())
    checked = f"ca-file {authority.ca} check-alpn h2"
    edits = {
        "nginx": {" http2;": f" ssl http2; ssl_certificate {cert}; ssl_certificate_key {key};", "grpc://": "grpcs://"},
        "haproxy": {
            " proto h2\n": f" ssl crt {both} alpn h2\n",
            "default-server": f"default-server ssl alpn h2 {checked}",
        },
        "haproxy tcp": {
            "mode http": "mode tcp",
            " proto h2": "",
            "default-server": f"default-server check-ssl {checked}",
        },
    }[way]
    with replicas(3, env=authority.server_variables() | {"ENVWIRE_TOKEN": "secret"}) as servers:
        with balancer(way.split()[0], servers, edits) as address:
            with Client(address, tls_ca=authority.ca) as client, pytest.raises(Unauthenticated, match="token"):
                client.environments()
            with Client(address, tls_ca=authority.ca, token="secret") as client:
                env = client.env("trail")
                eventually(lambda: len(Load(env, 30).ports) == 3)


def test_haproxy_moves_unary_callers_before_a_replica_stops():
    def call_until_over():
        while not over.is_set():
            answers.append(stub.Reset(pb.ResetRequest(environment="trail"), timeout=60))

    over, answers = threading.Event(), []
    with replicas(3) as servers, balancer("haproxy", servers) as address, ThreadPoolExecutor() as threads:
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            stub = EnvironmentServiceStub(channel)
            callers = [threads.submit(call_until_over) for _ in range(2)]
            try:
                eventually(lambda: len(answers) > 20)
                assert servers[0].stop() == 0
            finally:
                over.set()
            assert [caller.exception() for caller in callers] == [None, None]


@every_way
def test_calls_leave_a_replica_whose_packets_are_dropped(way):
    for needed in ("ip", "iptables", *{way} - {"list"}):
        program(needed)
    isolated = [program("unshare"), "--net"]
    if subprocess.run([*isolated, program("iptables"), "-L"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace with a firewall; that takes root")
    subprocess.run([*isolated, sys.executable, "-m", "tests.fleet.cut_off", way], cwd=ROOT, timeout=200, check=True)
