"""Three replicas in a list, and behind real nginx and HAProxy."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from envwire import Client
from envwire.v1 import envwire_pb2 as pb
from envwire.v1.envwire_pb2_grpc import EnvironmentServiceStub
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
