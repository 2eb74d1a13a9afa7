"""veRL's own configuration, data set class, reward loader and agent loop worker, with a script for a model."""

import functools
import re
from pathlib import Path

import hydra
import numpy
import pytest
import torch
import verl
from transformers import LlamaConfig
from verl import DataProto
from verl.experimental.agent_loop.agent_loop import AgentLoopWorker
from verl.trainer.ppo.reward import load_reward_manager
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput

from envwire import EnvironmentFailed, InvalidRequest
from tests.client.training.chat_models import spelt, tokenizer_for, trained_on
from tests.client.training.environments import CATALOGUE, MUSINGS, peek
from tests.client.training.pages import block
from tests.support import cli, serve

PAGE = "training/verl.md"
TOKENIZER = tokenizer_for("qwen3")


@pytest.fixture(scope="module")
def address():
    with serve(catalogue=CATALOGUE, workers=1) as server:
        yield server.address


@pytest.fixture(scope="module")
def config(address, tmp_path_factory):
    return configure(address, tmp_path_factory.mktemp("model"), "## Whole episodes")


def configure(address, folder, heading):
    """With the flags that the page gives under this heading."""
    documented = re.findall(r"\S+=\S+", block(PAGE, heading, "sh"))
    TOKENIZER.save_pretrained(folder)
    LlamaConfig(vocab_size=len(TOKENIZER), architectures=["LlamaForCausalLM"]).save_pretrained(folder)
    loops = folder / "envwire.yaml"
    loops.write_text(block(PAGE, "## Whole episodes", "yaml").replace("envs:50051", address))
    flags = [
        *(flag.replace("envs:50051", f"[{address}]").replace("envwire.yaml", str(loops)) for flag in documented),
        f"actor_rollout_ref.model.path={folder}",
        "actor_rollout_ref.rollout.name=vllm",
        "actor_rollout_ref.rollout.calculate_log_probs=true",
        "data.max_prompt_length=1024",
        "data.filter_overlong_prompts=false",
        f"+data.cache_dir={folder}",
    ]
    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer" / "config"), version_base=None):
        return hydra.compose("ppo_trainer", flags)


@pytest.fixture(scope="module")
def rows(address, config, tmp_path_factory):
    """Task 3 of each environment, as veRL reads it from a mixture of files."""
    folder, names = tmp_path_factory.mktemp("data"), ("sums", "muses", "guess", "vault")
    files = [str(folder / f"{name}.parquet") for name in names]
    for name, file in zip(names, files, strict=True):
        done = cli(
            "export", name, "--address", address, "--format=verl", "--tasks=4", "--system=Be brief.", "--out", file
        )
        assert done.returncode == 0, done.stderr
    table = RLHFDataset(files, TOKENIZER, config.data)
    return {name: table[4 * place + 3] for place, name in enumerate(names)}


class Model:
    def __init__(self, *replies):
        self.replies, self.version = iter(replies), 0

    async def generate(self, request_id, *, prompt_ids, sampling_params):
        ids, self.version = spelt(TOKENIZER, next(self.replies))[: sampling_params["max_tokens"]], self.version + 1
        versions = {"min_global_steps": self.version, "max_global_steps": self.version}
        return TokenOutput(token_ids=ids, log_probs=[-0.5] * len(ids), stop_reason="completed", extra_fields=versions)


class V1Worker(AgentLoopWorker):
    """The v1 trainer's worker is a Ray actor that puts the outputs in a queue. This hands them back."""

    async def _agent_loop_postprocess(self, output, validate, **row):
        return output


def batch_of(*rows):
    return DataProto.from_single_dict(collate_fn(rows))


async def reward(config, row, text, tokenizer=TOKENIZER):
    """With a pad on either side, as the trainer's batches have."""
    prompt = tokenizer.apply_chat_template(row["raw_prompt"], add_generation_prompt=True, return_dict=False)
    prompts, responses = torch.tensor([[0, *prompt]]), torch.tensor([[*spelt(tokenizer, text), 0]])
    mask = torch.tensor([[0] + [1] * (prompts.numel() + responses.numel() - 2) + [0]])
    batch = batch_of(row)
    batch.batch.update({"prompts": prompts, "responses": responses, "attention_mask": mask})
    return await load_reward_manager(config, tokenizer).run_single(batch)


@pytest.mark.parametrize("template", MUSINGS)
async def test_reasoning_that_was_cut_off_is_no_answer(address, rows, tmp_path, template):
    config = configure(address, tmp_path, "## One reply")
    rewards = [await reward(config, rows["muses"], text, tokenizer_for(template)) for text in MUSINGS[template]]
    assert [each["reward_score"] for each in rewards] == [0, 1]


@pytest.mark.parametrize("heading", ["## One reply", "### With another reward manager"])
async def test_a_response_is_scored(address, rows, tmp_path, heading):
    scored = functools.partial(reward, configure(address, tmp_path, heading), rows["sums"])
    right, wrong = await scored("7003"), await scored("no")
    assert (right["reward_score"], wrong["reward_score"]) == (1.5, 0.0)
    assert right["reward_extra_info"]["envwire/format"] == 1.0
    assert right["reward_extra_info"].keys() == wrong["reward_extra_info"].keys()
    with pytest.raises(EnvironmentFailed):
        await scored("fail")


@pytest.mark.parametrize(
    ("name", "replies", "total"), [("guess", ["42", "1", "3"], 0.5), ("vault", [peek("a"), "4203"], 1)]
)
async def test_the_worker_trains_on_the_models_tokens(config, rows, name, replies, total):
    output = await AgentLoopWorker(config, Model(*replies)).generate_sequences(batch_of(rows[name]))
    mask, sampled = output.batch["response_mask"][0].tolist(), [id for text in replies for id in spelt(TOKENIZER, text)]
    assert trained_on(output.batch["responses"][0].tolist(), mask) == sampled
    assert output.batch["rollout_log_probs"][0].tolist() == [-0.5 * bit for bit in mask]
    assert sum(trained_on(output.batch["rm_scores"][0].tolist(), mask)) == total
    assert "Be brief." in TOKENIZER.decode(output.batch["prompts"][0])
    assert output.non_tensor_batch["envwire/success"] == numpy.array([1.0])


async def test_v1_gets_a_sample_for_each_turn_where_reasoning_is_dropped(config, rows):
    replies, trajectory = (
        ["<think>low</think>1", "3"],
        {"step": 0, "sample_index": 0, "rollout_n": 0, "validate": False},
    )
    worker = V1Worker(config, Model(*replies))
    outputs = await worker._run_agent_loop({}, trajectory, agent_name="envwire", session_id=0, **rows["guess"])
    assert [output.as_dict()["responses"].tolist() for output in outputs] == [
        spelt(TOKENIZER, text) for text in replies
    ]
    assert "low" not in TOKENIZER.decode(outputs[1].prompt_ids)
    fields = outputs[-1].extra_fields
    assert (outputs[-1].reward_score, fields["min_global_steps"], fields["max_global_steps"]) == (0.75, 1, 2)


async def test_a_row_of_another_question_is_refused(config, rows):
    reference = rows["guess"]["reward_model"]["ground_truth"].replace('"digest":"', '"digest":"0')
    with pytest.raises(InvalidRequest, match="Make the data set again"):
        await AgentLoopWorker(config, Model()).generate_sequences(
            batch_of(rows["guess"] | {"reward_model": {"ground_truth": reference}})
        )
