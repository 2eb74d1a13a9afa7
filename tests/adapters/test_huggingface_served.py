"""The adapter behind `envwire serve`, with the client in this process."""

import contextlib
import json
import select
import socket
import socketserver
import threading
from pathlib import Path

import pytest

import envwire
from tests.support import data_file, serve

MARKER = "ZQ-7741"


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def table(path, golds):
    path.write_text("".join(json.dumps({"question": "What is it?", "answer": gold}) + "\n" for gold in golds))
    return f"huggingface/{path}"


@contextlib.contextmanager
def relay(address):
    """A loopback address in front of a server, and every byte that the server sends through it."""
    host, port = address.rsplit(":", 1)
    sent = bytearray()

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((host, int(port))) as server, contextlib.suppress(OSError):
                peers = {server: self.request, self.request: server}
                while data := (source := select.select(peers, [], [])[0][0]).recv(1 << 16):
                    if source is server:
                        sent.extend(data)
                    peers[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.server_address[1]}", sent
        finally:
            listener.shutdown()


def test_gsm8k_agrees_with_its_published_labels():
    name = f"huggingface/{data_file('gsm8k/test.jsonl')}"
    solutions = records(data_file("gsm8k/solutions.jsonl"))
    with serve(name, workers=1) as server, envwire.Client(server.address) as client:
        env = client.env(name)
        rewards = env.score_many([(solution["task"], solution["response"]) for solution in solutions])
        assert (env.spec.num_tasks, len(solutions)) == (1319, 1200)
    assert [bundle.total for bundle in rewards] == [solution["is_correct"] for solution in solutions]


def test_known_kinds_of_fault(tmp_path):
    cases = records(Path(__file__).parent / "cases/answers.jsonl")
    name = table(tmp_path / "cases.jsonl", [case["gold"] for case in cases])
    with envwire.make(name, runtime="inline") as env:
        for task, case in enumerate(cases):
            result = env.step(env.reset(task), case["response"])
            assert (result.success, result.rewards.total) == (case["correct"], case["correct"]), case["kind"]
            assert result.info == ({"grading_timeout": True} if "stalls" in case["kind"] else {})


def test_the_gold_is_in_no_byte_sent_or_logged(tmp_path):
    name = table(tmp_path / "secret.jsonl", [MARKER, rf"\frac{{{MARKER}}}{{"])
    with serve(name, workers=1) as server:
        with relay(server.address) as (address, sent), envwire.Client(address) as client:
            env = client.env(name)
            state = env.reset(0)
            assert env.step(state, f"<answer>{MARKER}</answer>").success
            wrong = env.step(state, "<answer>no</answer>")
            assert env.score(1, r"\boxed{\sqrt{2}}").total == 0
            for refused in (lambda: env.reveal(state), lambda: env.step(wrong.next_state, "x"), lambda: env.reset(2)):
                with pytest.raises(envwire.EnvwireError):
                    refused()
        server.stop()
        assert b"What is it?" in sent  # The capture can be read.
        assert MARKER.encode() not in sent + state.to_bytes()
        assert MARKER not in server.log()
