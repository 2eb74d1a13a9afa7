"""How the adapter meets a server's failures. The server is a stand-in, so this does not show that it plays."""

import contextlib
import functools
import itertools
import threading

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import envwire
from envwire import EnvironmentFailed, Unavailable
from tests.adapters.worlds.support import scripted
from tests.fleet.support import free_address, port_of
from tests.support import eventually, serve

SOUND = {
    "/create": (200, {"id": 7}),
    "/reset": (200, {"observation": "A room."}),
    "/observation?id=7": (200, "A room."),
    "/step": (200, {"observation": "A wall.", "reward": 0, "done": False}),
    "/close": (200, True),
}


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
def test_a_failure_is_an_error_and_the_instance_is_closed(route, answer, error, message):
    with scripted(lambda path, _: (SOUND | {route: answer})[path]) as server:
        with envwire.make("agentgym/babyai", runtime="inline", url=server.url) as env:
            with pytest.raises(error, match=message) as raised:
                env.step(env.reset(), "turn left")
        assert "walrus" not in str(raised.value)
        if route != "/create":
            assert eventually(lambda: [body for path, body, _ in server.requests if path == "/close"]) == [{"id": 7}]


def test_an_id_that_is_given_out_again_is_lost_though_it_shows_the_same():
    ids, routes = iter([7, 7, 8]), SOUND | {"/observation?id=8": (200, "A room.")}
    with scripted(lambda path, _: (200, {"id": next(ids)}) if path == "/create" else routes[path]) as server:
        catalogue = f'envs.grid = {{ id = "agentgym/babyai", options.url = "{server.url}" }}'
        with serve(catalogue=catalogue, workers=1) as one_worker, envwire.Client(one_worker.address) as client:
            env = client.env("grid")
            earlier, later = env.reset(task=1), env.reset(task=2)
            env.step(earlier, "turn left")
            env.step(later, "turn right")
    assert [body["id"] for path, body, _ in server.requests if path == "/step"] == [8, 7]


def test_an_id_that_became_another_episodes_is_neither_stepped_nor_closed():
    routes = dict(SOUND)
    with scripted(lambda path, _: routes[path]) as server:
        with envwire.make("agentgym/babyai", runtime="inline", url=server.url) as env:
            state = env.reset()
            routes["/observation?id=7"] = (200, "Another room.")
            with pytest.raises(Unavailable, match="lost this episode's instance"):
                env.step(state, "turn left")
        assert not {"/step", "/close"} & {path for path, _, _ in server.requests}


def test_another_workers_instance_is_not_taken_for_ours_after_a_restart():
    stepped, port = [], port_of(free_address())

    @contextlib.contextmanager
    def running():
        ids = itertools.count()

        async def answer(request):
            if request.url.path == "/step":
                stepped.append((await request.json())["id"])
            route = "/observation?id=7" if request.url.path == "/observation" else request.url.path
            return JSONResponse({"id": next(ids)} if route == "/create" else SOUND[route][1])

        app = Starlette(routes=[Route("/{route}", answer, methods=["GET", "POST"])])
        server = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None))
        (thread := threading.Thread(target=server.run)).start()
        try:
            eventually(lambda: server.started)
            yield
        finally:
            server.should_exit = True
            thread.join()

    make = functools.partial(envwire.make, "agentgym/babyai", runtime="inline", url=f"http://127.0.0.1:{port}")
    with make() as one, make() as other:
        with running():
            earlier = one.reset()
        with running():
            later = other.reset()
            with pytest.raises(Unavailable, match="lost this episode's instance"):
                one.step(earlier, "turn left")
            one.step(earlier, "turn left")
            other.step(later, "turn right")
    assert stepped == [1, 0]
