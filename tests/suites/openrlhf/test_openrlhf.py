"""OpenRLHF's own data set class and executors, with a script in the place of vLLM."""

import asyncio
import runpy
from types import SimpleNamespace

import datasets
import pytest
from openrlhf.datasets import PromptDataset
from openrlhf.utils.agent import AgentExecutorBase, SingleTurnAgentExecutor

from envwire import EnvironmentFailed
from tests.client.training.chat_models import encode, spelt, tokenizer_for
from tests.client.training.environments import CATALOGUE, peek
from tests.client.training.pages import block
from tests.support import cli, serve

TOKENIZER = tokenizer_for("qwen2_5")


@pytest.fixture(scope="module")
def address():
    with serve(catalogue=CATALOGUE, workers=1) as server:
        yield server.address


class Engine:
    def __init__(self, *replies):
        self.replies, self.limits = iter(replies), []

    async def generate(self, prompt_token_ids, sampling_params, multi_modal_data=None):
        self.limits.append(sampling_params.max_tokens)
        ids = spelt(TOKENIZER, next(self.replies))[: sampling_params.max_tokens]
        logprobs = [{id: SimpleNamespace(logprob=-0.5)} for id in ids]
        return SimpleNamespace(outputs=[SimpleNamespace(token_ids=ids, logprobs=logprobs, finish_reason="stop")])


def exported(address, name, folder):
    """The prompt and label of task 3, as OpenRLHF reads them."""
    path = folder / "train.jsonl"
    done = cli(
        "export", name, "--address", address, "--format=openrlhf", "--tasks=4", "--system=Be brief.", "--out", path
    )
    assert done.returncode == 0, done.stderr
    flags = SimpleNamespace(input_key="prompt", label_key="label", apply_chat_template=True)
    strategy = SimpleNamespace(args=SimpleNamespace(data=flags), is_rank_0=lambda: False)
    _, prompt, label, _ = PromptDataset(datasets.Dataset.from_json(str(path), cache_dir=folder), TOKENIZER, strategy)[3]
    return prompt, label


def documented_file(heading, address, folder):
    path = folder / "hook.py"
    path.write_text(block("training/openrlhf.md", heading).replace("envs:50051", address))
    return str(path)


def agent(address, folder):
    """As OpenRLHF's loader, whose module imports vLLM."""
    kind = runpy.run_path(documented_file("## Whole episodes", address, folder))["AgentExecutor"]
    assert issubclass(kind, AgentExecutorBase)
    return kind()


def execute(executor, row, engine, max_length=2048, **params):
    return executor.execute(
        *row, SimpleNamespace(**{"max_tokens": None, "logprobs": 1} | params), max_length, TOKENIZER, engine
    )


async def test_the_single_turn_executor_gets_rewards(address, tmp_path, caplog):
    executor = SingleTurnAgentExecutor(documented_file("## One reply", address, tmp_path))
    row = exported(address, "sums", tmp_path)
    right, wrong, failed = await asyncio.gather(
        *(execute(executor, row, Engine(text)) for text in ("7003", "no", "fail"))
    )
    assert [output["reward"] for output in (right, wrong, failed)] == [1.5, 0.0, None]
    assert right["extra_logs"]["envwire/format"] == 1.0
    assert right["extra_logs"].keys() == wrong["extra_logs"].keys()
    assert "no reward" in caplog.text


async def test_the_agent_executor_plays_a_game(address, tmp_path):
    executor, row = agent(address, tmp_path), exported(address, "guess", tmp_path)
    output = await execute(executor, row, engine := Engine("42", "1", "3"), max_tokens=10)
    tokens, ranges = output["observation_tokens"], output["action_ranges"]
    assert tokens[: ranges[0][0]] == encode(TOKENIZER, row[0])
    assert [tokens[start:end] for start, end in ranges] == [spelt(TOKENIZER, text) for text in ("42", "1", "3")]
    assert output["rollout_log_probs"] == [-0.5 * any(a <= at < b for a, b in ranges) for at in range(len(tokens))]
    assert (output["reward"], output["truncated"], output["extra_logs"]["envwire/success"]) == (0.5, False, 1.0)
    assert engine.limits == [10] * 3

    short = await execute(executor, row, Engine("1", "11111"), max_length=ranges[1][0] + 1, logprobs=None)
    assert (len(short["observation_tokens"]), short["truncated"]) == (ranges[1][0] + 1, True)
    assert short["rollout_log_probs"] is None
    with pytest.raises(EnvironmentFailed):
        await execute(executor, row, Engine(*["fail"] * 3))


async def test_the_agent_executor_calls_tools(address, tmp_path):
    output = await execute(agent(address, tmp_path), exported(address, "vault", tmp_path), Engine(peek("a"), "4203"))
    assert output["reward"] == 1.0
    assert "<tool_response>\n4203\n</tool_response>" in TOKENIZER.decode(output["observation_tokens"])
