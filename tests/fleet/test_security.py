"""Tokens, TLS and mutual TLS."""

import asyncio
import multiprocessing
import os
import subprocess
import sys

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import envwire
from envwire import AsyncClient, Client, InvalidRequest, Unauthenticated, wire
from envwire.transport.channels import Dialler
from envwire.transport.settings import Credentials
from envwire.v1 import envwire_pb2 as pb
from tests.certificates import Authority
from tests.support import cli, sample, serve

COUNTDOWN, EVALUATES, TOKEN = sample("Countdown"), sample("Evaluates"), "open sesame"
METHODS = [
    *(f"/{wire.SERVICE}/{method.name}" for method in pb.DESCRIPTOR.services_by_name["EnvironmentService"].methods),
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"), "ours")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"), "theirs")


@pytest.fixture(scope="module")
def server(ours):
    with serve(COUNTDOWN, EVALUATES, workers=1, env=ours.server_variables() | {"ENVWIRE_TOKEN": TOKEN}) as server:
        yield server


@pytest.fixture(scope="module")
def mutual(ours):
    cert, key = ours.issue("mutual")
    with serve(COUNTDOWN, workers=1, **{"tls-cert": cert, "tls-key": key, "tls-client-ca": ours.ca}) as server:
        yield server


def first_words(client):
    return client.env(COUNTDOWN).reset().observation.text


def identity(authority):
    return dict(zip(["tls_client_cert", "tls_client_key"], authority.issue("caller"), strict=True))


def assert_refused(address, reason, **credentials):
    """A retry would end as `Unavailable`."""

    async def refused():
        async with AsyncClient(address, **credentials) as client:
            await client.environments()

    with Client(address, **credentials) as client, pytest.raises(Unauthenticated, match=reason):
        client.environments()
    with pytest.raises(Unauthenticated, match=reason):
        asyncio.run(refused())


def statuses(address, **credentials):
    dialler = Dialler(Credentials(**credentials))
    with dialler.channel(grpc, address) as channel:
        calls = [channel.stream_stream(method)(iter([b""]), metadata=dialler.metadata) for method in METHODS]
        for call in calls:
            with pytest.raises(grpc.RpcError):
                next(call)
        return {call.code().name for call in calls}


async def test_a_token_over_tls_admits_every_kind_of_client(server, ours, monkeypatch):
    async with AsyncClient(server.address, token=TOKEN, tls_ca=ours.ca, tls_server_name="localhost") as client:
        assert len(await client.environments()) == 2
    monkeypatch.setenv("ENVWIRE_TOKEN", TOKEN)
    monkeypatch.setenv("ENVWIRE_TLS_CA", ours.ca)
    with Client(server.address) as client, multiprocessing.get_context("fork").Pool(1) as pool:
        assert first_words(client) == pool.apply_async(first_words, [client]).get(60) == "3 left"
        with pytest.raises(Unauthenticated):
            pool.apply_async(first_words, [Client(server.address, token="wrong")]).get(60)
    with envwire.make(COUNTDOWN) as env:
        assert env.reset().observation.text == "3 left"


@pytest.mark.parametrize("token", ["", "wrong", TOKEN + "!"])
def test_only_health_answers_without_the_token(server, ours, token):
    assert_refused(server.address, "ENVWIRE_TOKEN", token=token, tls_ca=ours.ca)
    assert statuses(server.address, token=token, tls_ca=ours.ca) == {"UNAUTHENTICATED"}
    with Dialler(Credentials(tls_ca=ours.ca)).channel(grpc, server.address) as channel:
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    assert TOKEN not in server.log()


def test_a_client_refuses_a_server_that_it_cannot_trust(server, ours, theirs):
    assert_refused(server.address, "did not sign", token=TOKEN, tls_ca=theirs.ca)
    assert_refused(server.address, "did not sign", token=TOKEN, tls_ca="public")
    assert_refused(server.address, "another name", token=TOKEN, tls_ca=ours.ca, tls_server_name="elsewhere")


def test_tls_on_one_side_only_is_named(server, mutual, ours):
    assert_refused(server.address, "uses TLS; set ENVWIRE_TLS_CA", token=TOKEN)
    assert_refused(mutual.address, "uses TLS; set ENVWIRE_TLS_CA")
    with serve(COUNTDOWN, workers=1) as plain:
        assert_refused(plain.address, "does not use TLS", tls_ca=ours.ca)


def test_mutual_tls_admits_only_the_authoritys_callers(mutual, ours, theirs):
    with Client(mutual.address, tls_ca=ours.ca, **identity(ours)) as client:
        assert first_words(client) == "3 left"
    for stranger in ({}, identity(theirs)):
        assert_refused(mutual.address, "wants a client certificate", tls_ca=ours.ca, **stranger)
        assert statuses(mutual.address, tls_ca=ours.ca, **stranger) == {"UNAVAILABLE"}


def test_workers_inherit_no_secret(server, ours):
    with Client(server.address, token=TOKEN, tls_ca=ours.ca) as client:
        env = client.env(EVALUATES)
        seen = env.step(env.reset(), "TimeStep(repr([os.environ, sys.argv]))").next_state.observation.text
    assert "PYTHONHASHSEED" in seen
    assert not [secret for secret in (TOKEN, os.environ["ENVWIRE_KEY"], "ENVWIRE_TLS", ".key") if secret in seen]


def test_unusable_files_are_named(ours, theirs):
    (cert, key), (_, other_key) = ours.issue("spare"), theirs.issue("spare")
    for flags, reason in [
        (["--tls-client-ca", ours.ca], "give both"),
        (["--tls-cert", cert, "--tls-key", other_key], f"cannot use {cert} and {other_key}"),
    ]:
        assert reason in cli("serve", COUNTDOWN, "--listen", "127.0.0.1:0", *flags).stderr
    for wrong in ({"tls_ca": key}, {"tls_ca": "missing.pem"}, {"tls_client_cert": key, "tls_client_key": key}):
        with Client("127.0.0.1:1", **wrong) as client, pytest.raises(InvalidRequest, match="cannot use"):
            client.environments()


def test_the_refusal_of_an_open_address_shows_commands_that_work():
    message = cli("serve", COUNTDOWN, "--listen", "0.0.0.0:0").stderr
    script = "\n".join(
        [*(line for line in message.splitlines() if "export" in line), "echo $ENVWIRE_KEY $ENVWIRE_TOKEN"]
    )
    path = {"PATH": os.path.dirname(sys.executable)}
    key, token = subprocess.check_output(["/bin/sh", "-c", script], env=path, text=True).split()
    assert key != token
    assert len(key) == len(token) == 64
