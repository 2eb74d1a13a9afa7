"""A stand-in server fails in the ways that a real one does only now and then."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import envwire
from envwire import EnvironmentFailed, Image, InvalidRequest, Unavailable, limits
from envwire_adapters.web import Service
from tests.chats import calls

SECRET = "ZQ-7741"
ANSWERS = {
    "/seed_session": (200, "{}"),
    "/verify": (200, json.dumps({"reward": 0, "mask_sample": True, "failure_reason": SECRET})),
    "/crash": (500, SECRET),
    "/busy": (503, SECRET),
    "/moved": (307, SECRET),
    "/page": (200, f"<p>{SECRET}"),
    "/long": (200, json.dumps(SECRET * 1000)),
}


class Handler(BaseHTTPRequestHandler):
    def version_string(self):
        return "uvicorn"  # As a proxy that passes the header on.

    def do_GET(self):
        self.answer(405, "")

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path in ANSWERS:  # Otherwise it hangs up.
            self.answer(*ANSWERS[self.path])

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Location", "/seed_session")
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://user:{SECRET}@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def tasks(tmp_path):
    picture = {"type": "input_image", "image_url": "data:image/png;base64,ZGllcw=="}
    request = {
        "instructions": "Be brief.",
        "input": [
            {"type": "function_call", "call_id": "1", "name": "crash", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "Not yet."},
            {"role": "user", "content": [{"type": "input_text", "text": "Again."}, picture]},
        ],
        "tools": [{"type": "function", "name": "crash", "parameters": None}],
    }
    (tasks := tmp_path / "tasks.jsonl").write_text(json.dumps({"responses_create_params": request}))
    return str(tasks)


@pytest.fixture
def env(url, tasks):
    with envwire.make("nemo_gym/failing", runtime="inline", url=url, tasks=tasks, stateless=True) as env:
        yield env


def test_a_server_whose_restart_would_go_unnoticed_is_refused(url, tasks):
    with pytest.raises(InvalidRequest, match="behind a proxy or TLS"):
        envwire.make("nemo_gym/failing", runtime="inline", url=url, tasks=tasks)


def test_a_tasks_earlier_calls_and_pictures_are_shown(env):
    seen = env.reset().observation
    assert [message["role"] for message in seen.messages] == ["system", "assistant", "tool", "user"]
    assert seen.images == (Image(b"dies"),)


@pytest.mark.parametrize(("action", "message"), [("Done.", "masked it"), (calls(("crash", {})), "status 500")])
def test_a_masked_grade_or_a_crashed_tool_is_no_reward(env, action, message):
    with pytest.raises(EnvironmentFailed, match=message) as caught:
        env.step(env.reset(), action)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "verdict",
    [{"_ng_failure_class": "infrastructure_error"}, {"instance_config": {"mask_sample": True}}, {"reward": None}],
)
def test_each_other_sign_of_a_failed_grade_is_no_reward(env, monkeypatch, verdict):
    monkeypatch.setitem(ANSWERS, "/verify", (200, json.dumps({"reward": 0} | verdict)))
    with pytest.raises(EnvironmentFailed, match="could not grade"):
        env.score(0, "Done.")


@pytest.mark.parametrize(
    ("path", "kind", "message"),
    [
        ("/busy", Unavailable, "status 503"),
        ("/gone", Unavailable, "cannot reach"),
        ("/moved", EnvironmentFailed, "status 307"),
        ("/page", EnvironmentFailed, "other than JSON"),
        ("/long", EnvironmentFailed, "more than"),
    ],
)
async def test_a_bad_answer_is_a_typed_error_that_quotes_nothing(url, monkeypatch, path, kind, message):
    monkeypatch.setattr(limits, "RESULT_BYTES", 1000)
    service = Service("the server", url)
    with pytest.raises(kind, match=message) as caught:
        await service.post(path, {})
    assert SECRET not in str(caught.value)
    await service.close()


@pytest.mark.parametrize("bad", [f"ftp://{SECRET}", f"http://127.0.0.1?key={SECRET}", f"http://127.0.0.1:{SECRET}"])
def test_a_bad_url_is_refused_without_being_quoted(bad):
    with pytest.raises(InvalidRequest) as caught:
        Service("the server", bad)
    assert SECRET not in str(caught.value)
