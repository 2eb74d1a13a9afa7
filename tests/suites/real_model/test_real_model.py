"""`envwire eval` against a small real model under `transformers serve`."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from envwire.evaluation.records import read_samples
from tests.support import cli, data_file, eventually

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def model():
    """The flags that reach the server."""
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns="*/*")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        host, port = free.getsockname()

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--host", host, "--port", str(port)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("OMP_NUM_THREADS", "1")
        server = subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"])
    with server:
        try:
            eventually(listening, 240)
            yield ["--base-url", f"http://{host}:{port}/v1", "--model", folder, "--temperature", 0, "--concurrency", 2]
        finally:
            server.kill()


def evaluated(id, out, *flags):
    done = cli("eval", id, "--out", out, *flags)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    samples = list(read_samples(out))
    for step in (step for sample in samples for step in sample.steps):
        assert step.response
        assert step.prompt_tokens > 20
    assert cli("rescore", out).stdout == done.stdout
    return samples


def test_gsm8k_questions(model, tmp_path):
    samples = evaluated(
        f"huggingface/{data_file('gsm8k/test.jsonl')}", tmp_path, *model, "--tasks=2", "--max-tokens=16"
    )
    assert sorted(sample.task for sample in samples) == [0, 1]
    for sample in samples:
        assert sample.success is not None
        assert 0 < sample.steps[0].response_tokens <= 16


def test_a_game_of_several_turns(model, tmp_path):
    [sample] = evaluated("gymnasium/Taxi-v4", tmp_path, *model, "--tasks=1", "--max-steps=3", "--max-tokens=6")
    first, second, third = (step.prompt_tokens for step in sample.steps)
    assert first < second < third
    assert sample.ending == "max_steps"
