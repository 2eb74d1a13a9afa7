"""Real replicas: names that resolve to several, replicas that differ, drains, and silence that is no fault."""

import asyncio
import multiprocessing
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest

from envwire import AsyncClient, Client, InvalidState, StateLost, Unavailable
from envwire.v1 import envwire_pb2 as pb
from envwire.v1.envwire_pb2_grpc import EnvironmentServiceStub
from tests.certificates import Authority
from tests.fleet.environments import trail
from tests.fleet.support import Load, free_address, port_of, replica, replicas
from tests.server.test_lifecycle import health
from tests.support import catalogue_of, eventually, serve


@pytest.fixture
def behind_the_name(monkeypatch):
    """The addresses that `envs.test` resolves to."""
    addresses, resolve = [], socket.getaddrinfo

    def getaddrinfo(host, port, **options):
        if host != "envs.test":
            return resolve(host, port, **options)
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [found for address in addresses for found in resolve("127.0.0.1", port_of(address), **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr("envwire.transport.settings.Settings.resolve_seconds", 0.1)
    return addresses


async def test_a_name_is_resolved_again_and_checked_by_tls(behind_the_name, tmp_path):
    authority = Authority(tmp_path)
    variables = authority.server_variables(hosts=["envs.test"])
    with Client("dns:///envs.test:1", retry_seconds=0) as client, pytest.raises(Unavailable, match="no address"):
        client.environments()
    with replica(env=variables) as old, replica(env=variables) as new:
        behind_the_name.append(old.address)
        with Client("dns:///envs.test:1", tls_ca=authority.ca) as client:
            env = client.env("trail")
            state = env.reset()
            behind_the_name[:] = [new.address]
            eventually(lambda: port_of(env.reset().replica) == port_of(new.address))
            assert Load(env, 10).ports == {port_of(new.address): 10}
            assert env.step(state, "on").next_state.replica == state.replica
        behind_the_name.append(old.address)
        async with AsyncClient("dns:///envs.test:1", tls_ca=authority.ca) as client:
            env, seen = await client.env("trail"), set()
            while len(seen) < 2:
                seen.add((await env.reset()).replica)


@pytest.mark.parametrize(
    ("oddity", "difference", "refusal"),
    [
        ({"env": {"ENVWIRE_KEY": "k" * 32}}, "differ in ENVWIRE_KEY", "lacks this state's key"),
        ({"length": 7}, "differ in what they serve as 'trail',", "serves another version of 'trail'"),
    ],
    ids=["keys", "catalogues"],
)
def test_replicas_that_differ_are_named_and_get_only_what_they_can_answer(oddity, difference, refusal, caplog):
    with replica() as one, replica(**oddity) as other, Client([one.address, other.address]) as client:
        env = client.env("trail")
        eventually(lambda: difference in caplog.text)
        servers = {port_of(server.address): server for server in (one, other)}
        assert all(f":{port}/" in caplog.text for port in servers)
        (load := Load(env, 20)).play_round()
        assert len(load.ports) == (1 if "length" in oddity else 2)
        state = env.reset()
        servers.pop(port_of(state.replica)).kill()
        with pytest.raises(InvalidState, match=f":{servers.popitem()[0]}/.* {refusal}"):
            env.step(state, "on")


def test_a_drain_sends_episodes_elsewhere_and_waits_for_calls_and_leases():
    with replicas(2, grace=1000) as (leaving, staying):
        with Client(leaving.address) as client:
            lease, live = client.env("leased").reset(), client.env("trail").reset()
        leaving.process.terminate()
        eventually(lambda: health(leaving) == "NOT_SERVING")
        with grpc.insecure_channel(leaving.address, [("grpc.enable_http_proxy", 0)]) as channel:
            refused = EnvironmentServiceStub(channel).Reset.future(pb.ResetRequest(environment="leased"))
            assert refused.code() is grpc.StatusCode.UNAVAILABLE
        with Client([leaving.address, staying.address]) as client:
            env, leased = client.env("trail"), client.env("leased")
            elsewhere = [env.step(live, "on").next_state, *leased.reset_many([(0, 0)] * 4)]
            assert {port_of(state.replica) for state in elsewhere} == {port_of(staying.address)}
            for action in ("a", "b"):
                lease = leased.step(lease, action).next_state
            last = leased.step(lease, "sleep 2.5")  # Longer than a stop without a drain waits.
            assert last.next_state.observation.text == trail(0, ["a", "b", "sleep 2.5"])
            assert leaving.process.wait(60) == 0
        assert "Traceback" not in leaving.log()


async def test_a_drain_fails_no_call_of_a_client_whose_loop_is_blocked(tmp_path):
    (journal := tmp_path / "journal").touch()
    catalogue = catalogue_of(once=("Walk", {"branching": "none", "length": 1, "journal": str(journal)}))
    with serve(catalogue=catalogue, workers=1, grace=1000) as server:
        async with AsyncClient(server.address) as client:
            env = await client.env("once")
            running = asyncio.ensure_future(env.score_many([(0, "sleep 0.3")] * 3))
            await asyncio.to_thread(eventually, lambda: "sleep" in journal.read_text())
            server.stop()  # These block the loop, as a training step does.
            server.start()
            assert [await env.score(0, "sleep 0.0")] * 3 == await running
    assert journal.read_text().count("step") == 4


async def test_a_client_needs_none_of_its_loops_threads():
    loop, over = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    loop.run_in_executor(None, over.wait)
    try:
        async with AsyncClient(f"dns:///{free_address()}", retry_seconds=0) as client:
            with pytest.raises(Unavailable, match="no answer"):
                await asyncio.wait_for(client.environments(), 60)
    finally:
        over.set()


def relays_of_a_client(addresses):
    """In a forked process: how many it has had after a large step, then after one was killed, and how many are left."""
    seen, counts, me = set(), [], psutil.Process()
    with Client(addresses) as client:
        env = client.env("trail")
        for action in ("x" * 5_000_000, "on"):
            assert env.step(env.reset(), action).next_state.observation.text == trail(0, [action])
            seen.update(relays := me.children())
            counts.append(len(seen))
            relays[0].kill()
    return [*counts, len(me.children())]


def test_a_forked_client_has_one_relay_process_for_all_its_streams():
    with replica() as server, multiprocessing.get_context("fork").Pool(1) as pool:
        addresses = [server.address, f"localhost:{port_of(server.address)}", free_address()]
        assert pool.apply_async(relays_of_a_client, [addresses]).get(120) == [1, 2, 0]


@pytest.mark.parametrize(
    ("grace", "signals"), [(0.2, [signal.SIGTERM]), (1000, [signal.SIGTERM] * 2), (1000, [signal.SIGINT])]
)
def test_a_lease_holds_a_server_only_until_its_grace_or_an_urgent_signal(grace, signals):
    with replica(grace=grace) as server, Client(server.address) as client:
        client.env("leased").reset()
        for number in signals[1:]:
            server.process.send_signal(number)
            eventually(lambda: health(server) == "NOT_SERVING")
        server.process.send_signal(signals[0])
        assert server.process.wait(30) == 0


@pytest.mark.integration
async def test_long_steps_and_busy_clients_are_not_taken_for_dead_links():
    with replica() as server, Client(server.address) as blocking:
        async with AsyncClient(server.address) as client:
            env = await client.env("trail")
            running = asyncio.ensure_future(env.step(await env.reset(), "sleep 14"))
            await asyncio.sleep(0.5)
            other = blocking.env("trail")  # This waits for the one worker, and blocks the loop meanwhile.
            assert other.step(other.reset(), "sleep 14").info == {"steps_run": 2}
            assert (await running).info == {"steps_run": 1}


@pytest.mark.integration
def test_a_frozen_replica_is_left_and_its_lease_is_lost():
    with replicas(2) as servers, Client([server.address for server in servers]) as client:
        env = client.env("leased")
        state = env.reset()
        (frozen,) = [server for server in servers if port_of(server.address) == port_of(state.replica)]
        frozen.process.suspend()
        with pytest.raises(StateLost):
            env.step(state, "on")
