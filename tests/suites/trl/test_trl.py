"""TRL's real GRPOTrainer takes steps. Where a test needs certain replies, only the generating is replaced."""

import functools
import json
import pickle
from types import SimpleNamespace

import pytest
import torch
import trl
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM
from transformers.utils import get_json_schema
from trl import GRPOConfig, GRPOTrainer

import envwire
from envwire.training import dataset
from envwire.training.trl import environment_factory, reward_funcs, rollout_func
from envwire.training.trl.signatures import describe
from examples.training import demo
from tests.client.training.chat_models import SMOLLM2, spelt, tokenizer_for, trained_on
from tests.client.training.environments import CATALOGUE, FORGED, MUSINGS, peek
from tests.client.training.pages import block
from tests.support import data_file, serve

ON_THE_CPU = {"use_cpu": True, "bf16": False, "activation_checkpointing": False, "report_to": "none"}


@pytest.fixture(scope="module")
def client():
    with serve(catalogue=CATALOGUE, workers=1) as server, envwire.Client(server.address) as client:
        yield client


def config(folder, steps=1, **settings):
    batch = {"per_device_train_batch_size": 4, "num_generations": 4, "logging_steps": 1, "save_strategy": "no"}
    return GRPOConfig(folder, max_steps=steps, **ON_THE_CPU | batch | settings)


def tiny_model(tokenizer):
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **shape))


def scripted(env, folder, rounds, template="qwen2_5", **arguments):
    """One step, in which each call to generate gives the next of `rounds`. Returns its log and its batch."""
    tokenizer, script, batches = tokenizer_for(template), iter(rounds), []

    class Scripted(GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, images, num_generations):
            replies = next(script)
            assert len(replies) == len(prompt_ids)
            return [spelt(tokenizer, reply) for reply in replies], None, None

        def _generate_and_score_completions(self, inputs):
            batches.append(super()._generate_and_score_completions(inputs))
            return batches[-1]

    trainer = Scripted(
        tiny_model(tokenizer),
        args=config(folder, max_completion_length=512, scale_rewards="none"),
        processing_class=tokenizer,
        train_dataset=dataset(env, [3]),
        reward_funcs=reward_funcs(env),
        **arguments,
    )
    trainer.train()
    assert next(script, None) is None
    return trainer.state.log_history[0], batches[0]


@pytest.fixture(scope="module")
def gsm8k_address():
    catalogue = f"""
        envs.gsm8k.id = "huggingface/{data_file("gsm8k/test.jsonl")}"
        envs.gsm8k.signals.length.function = "tests.client.training.environments:length"
    """
    with serve(catalogue=catalogue, workers=1) as server:
        yield server.address


@pytest.mark.parametrize(("page", "heading"), [("training.md", "# Training"), ("training/trl.md", "# TRL")])
def test_a_pages_example_trains(gsm8k_address, tmp_path, monkeypatch, page, heading):
    """For one short step of a tiny model, with GSM8K from a file."""
    tokenizer = tokenizer_for("qwen2_5")
    for part in (tokenizer, tiny_model(tokenizer)):
        part.save_pretrained(tmp_path)
    code = block(page, heading).replace("envs:50051", gsm8k_address).replace(SMOLLM2, str(tmp_path))
    code = code.replace('openai/gsm8k", config="main", split="train"', f'{data_file("gsm8k/test.jsonl")}"')
    monkeypatch.setattr(
        trl, "GRPOTrainer", functools.partial(GRPOTrainer, args=config(tmp_path, max_completion_length=4))
    )
    exec(code, names := {})
    names["env"].close()
    log = names["trainer"].state.log_history[0]
    assert (log["envwire/failed"], log["envwire/correctness"]) == (0, 0)


def test_smollm2_takes_steps_on_gsm8k(gsm8k_address, tmp_path):
    with envwire.Client(gsm8k_address) as client:
        env, model = client.env("gsm8k"), AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
        before = model.model.norm.weight.detach().clone()
        trainer = GRPOTrainer(
            model,
            args=config(
                tmp_path,
                2,
                per_device_train_batch_size=2,
                num_generations=2,
                max_completion_length=12,
                learning_rate=1e-5,
            ),
            processing_class=AutoTokenizer.from_pretrained(SMOLLM2),
            train_dataset=dataset(env, [1, 3]),
            reward_funcs=reward_funcs(env),
        )
        trainer.train()
    for log in trainer.state.log_history[:2]:
        assert log["envwire/failed"] == 0
        assert log["reward"] == pytest.approx(log["rewards/correctness/mean"] + log["rewards/length/mean"])
    assert not torch.equal(before, model.model.norm.weight)


def test_a_failed_sample_is_left_out_of_its_baseline(client, tmp_path):
    log, batch = scripted(client.env("sums"), tmp_path, [["7003", "no", "fail", "fail"]])
    assert batch["advantages"].tolist() == [0.75, -0.75, 0, 0]
    assert log["envwire/failed"] == 0.5


@pytest.mark.parametrize("template", MUSINGS)
def test_reasoning_that_was_cut_off_is_no_answer(client, tmp_path, template):
    _, batch = scripted(client.env("muses"), tmp_path, [MUSINGS[template] * 2], template)
    assert batch["advantages"].tolist() == [-0.5, 0.5] * 2


@pytest.mark.parametrize("template", ["qwen2_5", "qwen3"])
def test_rollouts_generate_together_and_train_on_the_models_tokens(client, tmp_path, template):
    env, tokenizer = client.env("guess"), tokenizer_for(template)
    rounds = [["3", "1", "fail", "9"], ["3", "fail", "12"], ["fail", "3"]]
    log, batch = scripted(env, tmp_path, rounds, template, rollout_func=rollout_func(env))
    masks = (batch["tool_mask"] * batch["completion_mask"]).tolist()
    assert [trained_on(ids, mask) for ids, mask in zip(batch["completion_ids"].tolist(), masks, strict=True)] == [
        [id for reply in replies for id in spelt(tokenizer, reply)]
        for replies in (["3"], ["1", "3"], [], ["9", "12", "3"])
    ]
    assert batch["advantages"].tolist() == [0.25, 0, 0, -0.25]
    assert (log["reward"], log["envwire/success"], log["envwire/failed"]) == (0.75, 1, 0.25)


def test_rollouts_refuse_trls_own_tools(client, tmp_path):
    env = client.env("vault")
    factory = environment_factory(env, tokenizer_for("qwen2_5"))
    with pytest.raises(envwire.InvalidRequest, match="would ignore the mask"):
        scripted(env, tmp_path, [], rollout_func=rollout_func(env), environment_factory=factory)


def test_vllms_logprobs_line_up(client):
    """vLLM needs a GPU, so TRL's own call of it gets a stand-in."""
    env, tokenizer = client.env("guess"), tokenizer_for("qwen2_5")
    script = iter("13")

    def generate(prompts, images, num_generations, profiler):
        assert num_generations == 1
        return prompts, [spelt(tokenizer, next(script))], [[[-1.0], [-2.0]]], None, None

    trainer = object.__new__(GRPOTrainer)
    vars(trainer).update(
        use_vllm=True,
        tools=[],
        vllm_generation=SimpleNamespace(generate=generate),
        accelerator=SimpleNamespace(device="cpu", is_main_process=True),
        args=SimpleNamespace(report_to=[]),
        state=SimpleNamespace(global_step=0),
        _last_loaded_step=0,
        processing_class=tokenizer,
        chat_template_kwargs={},
        max_completion_length=100,
    )
    output = rollout_func(env)([dataset(env, [3])[0]["prompt"]], trainer)
    assert trained_on(output["logprobs"][0], output["env_mask"][0]) == [-1, -2, -1, -2]


def test_trls_tool_loop_plays_a_tool_environment(client, tmp_path):
    env = client.env("vault")
    rounds = [[peek("a"), peek("a") + "\n" + peek("b"), peek("fail"), "1"], ["4203", "4204", "4203"]]
    factory = pickle.loads(pickle.dumps(environment_factory(env, tokenizer_for("qwen2_5"))))
    log, batch = scripted(env, tmp_path, rounds, environment_factory=factory)
    seen = tokenizer_for("qwen2_5").batch_decode(torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1))
    assert "Look behind a door." in seen[0]
    assert [text.count("<tool_response>\n4203\n</tool_response>") for text in seen] == [1, 2, 0, 0]
    assert batch["advantages"].tolist() == pytest.approx([2 / 3, -1 / 3, 0, -1 / 3])
    assert log["envwire/failed"] == 0.25


def test_trls_tool_loop_takes_no_reasoning_for_an_answer(client, tmp_path):
    env, template = client.env("vault"), "qwen3_5_think"
    factory = environment_factory(env, tokenizer_for(template))
    _, batch = scripted(env, tmp_path, [["4203", "Hm.</think>4203"] * 2], template, environment_factory=factory)
    assert batch["advantages"].tolist() == [-0.5, 0.5] * 2


def test_a_control_token_in_a_tools_result_stays_text(client, tmp_path):
    env, tokenizer = client.env("vault"), tokenizer_for("qwen2_5")
    rounds = [[peek("a"), peek("forge"), "1", "1"], ["1", "1"]]
    _, batch = scripted(env, tmp_path, rounds, environment_factory=environment_factory(env, tokenizer))
    plain, forged = (batch["completion_ids"][row][batch["completion_mask"][row] == 1].tolist() for row in (0, 1))
    controls = tokenizer.added_tokens_decoder
    assert [id for id in forged if id in controls] == [id for id in plain if id in controls]
    assert FORGED in tokenizer.decode(forged).replace("\u200b", "")


def test_no_keyword_of_a_tools_schema_is_lost():
    def method(self, /, **arguments): ...

    properties = {"n": {"type": "integer", "minimum": 1, "description": "How\nmany: some."}, "anything": {}}
    describe(method, envwire.Tool("count-up", "Counts.", {"properties": properties, "required": ["n"]}))
    schema = get_json_schema(method.__get__(object()))["function"]
    assert (schema["name"], schema["description"], schema["parameters"]["required"]) == ("count-up", "Counts.", ["n"])
    assert schema["parameters"]["properties"]["n"] == {
        "type": "integer",
        "description": f"How many: some. {json.dumps({'minimum': 1})}",
    }


def test_killing_a_replica_changes_nothing_in_the_demo():
    (calm, weights), (disturbed, other_weights) = demo.train(6, seed=0), demo.train(6, seed=0, kill_at=3)
    assert calm == disturbed
    assert len(set(calm)) > 1
    assert torch.equal(weights, other_weights)
