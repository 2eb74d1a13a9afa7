"""The server as a client in another language meets it."""

import asyncio
import json
import os
import shutil
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from envwire import AsyncClient, Client, EnvironmentFailed, InvalidRequest, Unauthenticated, frames
from envwire.v1 import envwire_pb2 as pb
from envwire.v1.envwire_pb2_grpc import EnvironmentServiceStub
from tests.environments import GOLD, walk_alone
from tests.support import sample, serve

WALK, QUIZ = sample("Walk"), sample("Quiz")


@pytest.fixture(scope="module")
def server():
    with serve(WALK, QUIZ, "gymnasium/FrozenLake-v1", workers=1) as server:
        yield server


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


def step(stub, state, text):
    return stub.Step(pb.StepRequest(state=state, action=pb.Action(text=text)))


def test_grpcurl_alone_plays_an_episode_to_its_end(server):
    grpcurl = shutil.which("grpcurl") or pytest.skip("grpcurl is not on the PATH")

    def call(method, request):
        command = [grpcurl, "-plaintext", "-d", "@", server.address, f"envwire.v1.EnvironmentService/{method}"]
        return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))

    assert "gymnasium/FrozenLake-v1" in [spec["name"] for spec in call("ListEnvironments", {})["environments"]]
    state = start = call("Reset", {"environment": "gymnasium/FrozenLake-v1", "seed": 1})["state"]
    visited = []
    while not state.get("is_terminal"):
        visited.append(state)
        result = call("Step", {"state": state, "action": {"text": "down"}})
        state = result["next_state"]
    assert result.get("terminated") or result.get("truncated")
    assert state["episode_id"] == start["episode_id"]
    assert call("Step", {"state": visited[-1], "action": {"text": "down"}}) == result


def test_unary_states_carry_their_history(channel):
    stub = EnvironmentServiceStub(channel)
    state = step(stub, stub.Reset(pb.ResetRequest(environment=WALK, seed=4)).state, "a").next_state
    for action in ("b", "cc"):
        assert step(stub, state, action).next_state.observation.text == walk_alone(4, ["a", action])[-1]
    stub.Checkpoint(pb.CheckpointRequest(state=state))
    stub.Release(pb.ReleaseRequest(state=state))
    state.ClearField("history")
    with pytest.raises(grpc.RpcError) as failure:
        step(stub, state, "d")
    assert ("envwire-error", "ERROR_KIND_HISTORY_NEEDED") in failure.value.trailing_metadata()


def test_a_unary_caller_may_keep_the_history_to_itself(channel):
    stub = EnvironmentServiceStub(channel)
    state = step(stub, stub.Reset(pb.ResetRequest(environment=WALK, seed=4)).state, "a").next_state
    state.ClearField("history")
    state = step(stub, state, "b").next_state
    assert list(state.history) == []
    stub.Release(pb.ReleaseRequest(state=state))
    state.history.extend(pb.Action(text=text) for text in "ab")
    assert step(stub, state, "c").next_state.observation.text == walk_alone(4, "abc")[-1]


def test_unary_errors_have_their_status(channel):
    stub = EnvironmentServiceStub(channel)
    state = stub.Reset(pb.ResetRequest(environment=QUIZ)).state
    for call, code in [
        (lambda: stub.Reset(pb.ResetRequest(environment="é" * 50_000)), "INVALID_ARGUMENT"),
        (lambda: stub.Reset(pb.ResetRequest(environment=QUIZ, episode_id="x" * 129)), "INVALID_ARGUMENT"),
        (lambda: stub.Step(pb.StepRequest()), "INVALID_ARGUMENT"),
        (lambda: stub.Reveal(pb.RevealRequest(state=state)), "INVALID_ARGUMENT"),
        (lambda: channel.unary_unary("/envwire.v1.EnvironmentService/Step")(b"\xff"), "INVALID_ARGUMENT"),
        (lambda: step(stub, pb.State(environment=QUIZ), ""), "FAILED_PRECONDITION"),
        (lambda: step(stub, state, "raise"), "INTERNAL"),
    ]:
        with pytest.raises(grpc.RpcError) as failure:
            call()
        assert failure.value.code().name == code
    assert stub.Score(pb.ScoreRequest(environment=QUIZ, action=pb.Action(text=GOLD))).success


async def test_a_burst_of_unary_calls_succeeds(server):
    async with grpc.aio.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        reset = EnvironmentServiceStub(channel).Reset
        responses = await asyncio.gather(*(reset(pb.ResetRequest(environment=QUIZ, task=n)) for n in range(3500)))
    assert [response.state.task for response in responses] == list(range(3500))


def test_each_call_on_a_stream_has_its_own_reply(channel):
    calls = pb.StreamRequest(
        ids=range(5),
        kinds=[pb.CALL_KIND_RESET, 99, *[pb.CALL_KIND_RESET] * 3],
        environments=[QUIZ, QUIZ, "unknown", QUIZ, QUIZ],
        episode_ids=["e", "e", "e", "", "e"],
        tasks=[0] * 5,
        seeds=[0] * 5,
        hiddens=[b""] * 5,
        texts=[""] * 5,
        details=[b""] * 4 + [b"\xff"],
    )
    hello, *responses = EnvironmentServiceStub(channel).Stream(iter([calls]))
    replies = {id: rest for each in responses for id, *rest in zip(each.ids, each.flags, each.texts, strict=True)}
    assert (hello.ids, hello.replica.draining, len(hello.replica.fingerprints)) == ([], False, 3)
    assert replies == {0: [0, "What is the code?"]} | {id: [pb.REPLY_FLAG_ERROR, ""] for id in range(1, 5)}


def test_uneven_columns_end_the_stream(channel):
    with pytest.raises(grpc.RpcError, match="columns of equal length"):
        list(EnvironmentServiceStub(channel).Stream(iter([pb.StreamRequest(ids=[1])])))


def test_ground_truth_is_in_no_byte_that_is_sent_or_logged(server, channel):
    stub = EnvironmentServiceStub(channel)
    reset = stub.Reset(pb.ResetRequest(environment=QUIZ))
    actions = ["wrong", "raise", "exit", "print 1", "segfault"]
    kinds = [pb.CALL_KIND_STEP] * len(actions) + [pb.CALL_KIND_REVEAL, pb.CALL_KIND_LIST_ENVIRONMENTS]
    texts, seal = [*actions, "", ""], reset.state.hidden
    calls = [(id, kind, QUIZ, "", 0, 0, seal, texts[id], b"") for id, kind in enumerate(kinds)]
    responses = list(stub.Stream(iter([pb.StreamRequest.FromString(frames.write_calls(calls))])))
    sent = b"".join(message.SerializeToString() for message in [reset, *responses])
    assert sum(len(response.ids) for response in responses) == len(calls)
    assert b"raised ValueError (at environments.py:" in sent
    assert "raised ValueError" in server.log()
    assert GOLD.encode() not in sent
    assert GOLD not in server.log()


async def test_only_health_answers_without_the_token(monkeypatch):
    evaluates = sample("Evaluates")
    with serve(evaluates, workers=1, env={"ENVWIRE_TOKEN": "open sesame"}) as server:
        with Client(server.address) as client, pytest.raises(Unauthenticated, match="ENVWIRE_TOKEN"):
            client.environments()
        async with AsyncClient(server.address, token="wrong") as client:
            with pytest.raises(Unauthenticated):
                await client.environments()
        with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
            assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
            services = reflection_pb2.ServerReflectionRequest(list_services="")
            for call in (
                lambda: EnvironmentServiceStub(channel).ListEnvironments(pb.ListEnvironmentsRequest()),
                lambda: next(reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter([services]))),
            ):
                with pytest.raises(grpc.RpcError) as failure:
                    call()
                assert failure.value.code() is grpc.StatusCode.UNAUTHENTICATED

        monkeypatch.setenv("ENVWIRE_TOKEN", "open sesame")
        with Client(server.address) as client:
            env = client.env(evaluates)
            seen = env.step(env.reset(), "TimeStep(repr([os.environ, 'grpc' in sys.modules]))").next_state
            with pytest.raises(EnvironmentFailed, match=r"hidden\['accepted'\]\[\.\.\.\] is a builtin"):
                env.step(seen, "TimeStep('', hidden={'accepted': {GOLD: open}})")
            with pytest.raises(InvalidRequest, match="--reveal"):
                env.reveal(seen)
        assert seen.observation.text.endswith("False]")
        assert not any(secret in seen.observation.text for secret in ("sesame", os.environ["ENVWIRE_KEY"]))
