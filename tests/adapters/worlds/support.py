"""Where the user's checkouts are, and a scripted server on loopback."""

import contextlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from envwire import testing


def upstream(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return os.environ[variable]


def assert_passes(id, *rules, **options):
    """`envwire check` passes, and these rules were not skipped."""
    report = testing.assert_passes(id, check_timeout=120, **options)
    assert {rule: report[rule].status for rule in rules} == dict.fromkeys(rules, "pass")


def play(env, actions, task=0, seed=0):
    state, results = env.reset(task, seed), []
    for action in actions:
        results.append(env.step(state, action))
        state = results[-1].next_state
    return results


def completion(content, *calls, finish_reason="stop"):
    """`calls` are pairs of a name and arguments."""
    made = [
        {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": content, "tool_calls": made or None}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
    return {"id": "one", "object": "chat.completion", "model": "mock", "choices": choices, "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append((self.path, body, self.headers))
        status, reply = self.server.answer(self.path, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextlib.contextmanager
def scripted(answer):
    """`answer(path, body)` gives a status and a JSON value. The server has it, its `url` and the `requests` so far."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
