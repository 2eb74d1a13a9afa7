"""A model's API on loopback, whose answers the test decides."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CUT, CUT_WITHIN_BODY = object(), object()


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}


def refusal(status, message="no"):
    return status, {"error": {"message": message}}


def in_turn(*answers):
    remaining = iter(answers)
    return lambda request: next(remaining)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers = str(self.headers)
        answer = self.server.answer(request)
        self.close_connection = answer in (CUT, CUT_WITHIN_BODY)
        if answer is CUT:
            return
        status, body = answer if isinstance(answer, tuple) else (200, {} if answer is CUT_WITHIN_BODY else answer)
        body = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body) + (answer is CUT_WITHIN_BODY))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


@contextlib.contextmanager
def endpoint(answer):
    """`answer(request)` gives a body, a (status, body) pair or a cut. Look at `url`, `requests` and `headers`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests, server.url = answer, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
