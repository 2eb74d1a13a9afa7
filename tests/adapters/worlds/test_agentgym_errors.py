"""How the adapter meets a server's failures. The server is a stand-in, so this does not show that it plays."""

import contextlib
import itertools
import socket
import threading
from types import SimpleNamespace

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import envwire
from envwire import EnvironmentFailed, InvalidRequest, Unavailable
from tests.adapters.worlds.support import scripted
from tests.support import eventually

SOUND = {
    "/create": (200, {"id": 7}),
    "/reset": (200, {"observation": "A room."}),
    "/observation?id=7": (200, "A room."),
    "/step": (200, {"observation": "A wall.", "reward": 0, "done": False}),
    "/close": (200, True),
}


@contextlib.contextmanager
def running(answer, listener=None):
    """As `scripted`, but under Uvicorn, as the real servers are."""

    async def respond(request):
        path = f"{request.url.path}?{request.url.query}".rstrip("?")
        body = await request.json() if request.method == "POST" else None
        stand_in.requests.append((path, body))
        status, reply = stand_in.answer(path)
        return JSONResponse(reply, status)

    listener = listener or socket.create_server(("127.0.0.1", 0))
    stand_in = SimpleNamespace(answer=answer, requests=[], url=f"http://127.0.0.1:{listener.getsockname()[1]}")
    app = Starlette(routes=[Route("/{route}", respond, methods=["GET", "POST"])])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    try:
        yield stand_in
    finally:
        eventually(lambda: server.started)
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def shared():
    with running(None) as server:
        yield server


@pytest.fixture
def server(shared):
    shared.requests.clear()
    return shared


def make(url):
    return envwire.make("agentgym/babyai", runtime="inline", url=url)


def ids_sent(server, route):
    return [body["id"] for path, body in server.requests if path == route]


@pytest.mark.parametrize(
    ("route", "answer", "error", "message"),
    [
        ("/create", (200, {"error": "walrus"}), EnvironmentFailed, "/create with an error"),
        ("/create", (200, "walrus"), EnvironmentFailed, "/create in another form"),
        ("/create", (404, "walrus"), EnvironmentFailed, "404"),
        ("/reset", (200, {"error": "walrus"}), EnvironmentFailed, "check that it has this task"),
        ("/reset", (200, {"state": "walrus"}), EnvironmentFailed, "/reset in another form"),
        ("/step", (200, {"error": "walrus", "reward": 0}), EnvironmentFailed, "/step with an error"),
        ("/step", (200, {"observation": "walrus", "done": True}), EnvironmentFailed, "/step in another form"),
        ("/step", (500, "walrus"), EnvironmentFailed, "500"),
        ("/step", (503, "walrus"), Unavailable, "503"),
    ],
)
def test_a_failure_is_an_error_and_the_instance_is_closed(server, route, answer, error, message):
    server.answer = (SOUND | {route: answer}).get
    with make(server.url) as env, pytest.raises(error, match=message) as raised:
        env.step(env.reset(), "turn left")
    assert "walrus" not in str(raised.value)
    if route != "/create":
        assert eventually(lambda: ids_sent(server, "/close")) == [7]


def test_an_id_that_is_given_out_again_is_lost_though_it_shows_the_same(server):
    ids, routes = iter([7, 7, 8]), SOUND | {"/observation?id=8": (200, "A room.")}
    server.answer = lambda path: (200, {"id": next(ids)}) if path == "/create" else routes[path]
    with make(server.url) as env:
        earlier, later = env.reset(task=1), env.reset(task=2)
        with pytest.raises(Unavailable, match="lost this episode's instance"):
            env.step(earlier, "turn left")
        env.step(earlier, "turn left")
        env.step(later, "turn right")
    assert ids_sent(server, "/step") == [8, 7]


def test_an_id_that_became_another_episodes_is_neither_stepped_nor_closed(server):
    server.answer = SOUND.get
    with make(server.url) as env:
        state = env.reset()
        server.answer = (SOUND | {"/observation?id=7": (200, "Another room.")}).get
        with pytest.raises(Unavailable, match="lost this episode's instance"):
            env.step(state, "turn left")
    assert ids_sent(server, "/step") == ids_sent(server, "/close") == []


def test_another_workers_instance_is_not_taken_for_ours_after_a_restart():
    def counting():
        ids = itertools.count()
        return lambda path: (200, {"id": next(ids)}) if path == "/create" else SOUND.get(path, (200, "A room."))

    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as workers:
        with running(counting(), listener.dup()) as server:
            one, other = workers.enter_context(make(server.url)), workers.enter_context(make(server.url))
            earlier = one.reset()
        with running(counting(), listener.dup()) as server, workers:
            later = other.reset()
            with pytest.raises(Unavailable, match="lost this episode's instance"):
                one.step(earlier, "turn left")
            one.step(earlier, "turn left")
            other.step(later, "turn right")
    assert ids_sent(server, "/step") == [1, 0]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_server_whose_restart_would_go_unnoticed_is_refused(scheme):
    with scripted(lambda path, _: SOUND[path]) as proxy, pytest.raises(InvalidRequest, match="behind a proxy or TLS"):
        make(proxy.url.replace("http", scheme))


def test_a_server_that_is_not_up_yet_is_an_outage():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        with make(f"http://127.0.0.1:{listener.getsockname()[1]}") as env:
            with pytest.raises(Unavailable, match="check that it runs"):
                env.reset()
            listener.listen()
            with running(SOUND.get, listener.dup()):
                assert env.reset().observation.text.endswith("A room.")
