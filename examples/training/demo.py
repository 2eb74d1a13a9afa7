"""GRPO teaches a model with random weights to play higher-or-lower, on one CPU core. `make demo` runs this.

It trains twice on two replicas. In the second run one of them is killed while episodes are under way.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "TRL_EXPERIMENTAL_SILENCE": "1"}

import torch
from matplotlib.figure import Figure
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    PrinterCallback,
    TrainerCallback,
    TrainerState,
    set_seed,
)
from trl import GRPOConfig, GRPOTrainer

import envwire
from envwire.training import dataset
from envwire.training.trl import reward_funcs, rollout_func

GAME = "python/game:HigherLower"
WORDS = ["<pad>", "<eos>", "<unk>", "guess", "higher", "lower", *"1234567"]
WITHOUT_HINTS = 3 / 7
WINDOW = 20  # Steps over which a win rate is averaged.


def win_rates(state: TrainerState) -> list[float]:
    return [log["reward"] for log in state.log_history if "reward" in log]


class Progress(TrainerCallback):
    def on_log(
        self, args: GRPOConfig, state: TrainerState, control: object, logs: dict[str, float], **_: object
    ) -> None:
        if state.global_step % 50 == 0 and "reward" in logs:
            lately = statistics.fmean(win_rates(state)[-WINDOW:])
            print(f"  step {state.global_step}: won {lately:.0%} of the recent games", flush=True)


def tiny_model() -> tuple[LlamaForCausalLM, PreTrainedTokenizerFast]:
    words = Tokenizer(models.WordLevel({word: id for id, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="<pad>",
        eos_token="<eos>",
        unk_token="<unk>",
        chat_template="{% for message in messages %}{{ message.content }} {% endfor %}",
    )
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = LlamaConfig(vocab_size=len(WORDS), pad_token_id=0, eos_token_id=1, bos_token_id=None, **shape)
    return LlamaForCausalLM(config), tokenizer


def make_trainer(env: envwire.Env, steps: int, seed: int, folder: str) -> GRPOTrainer:
    set_seed(seed)
    model, tokenizer = tiny_model()
    config = GRPOConfig(
        folder,
        max_steps=steps,
        seed=seed,
        learning_rate=1e-3,
        lr_scheduler_type="constant",
        per_device_train_batch_size=112,
        num_generations=16,
        max_completion_length=8,  # For a whole episode,
        generation_kwargs={"max_new_tokens": 1},  # and for one guess.
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    return GRPOTrainer(
        model,
        args=config,
        processing_class=tokenizer,
        train_dataset=dataset(env, tasks=7 * steps),
        reward_funcs=reward_funcs(env),
        rollout_func=rollout_func(env),
    )


@contextlib.contextmanager
def replica() -> Iterator[tuple[str, Callable[[], None]]]:
    """A server's address, and what kills it."""
    command = [sys.executable, "-m", "envwire", "serve", GAME, "--listen=127.0.0.1:0", "--workers=1"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parent, **output) as server:
        try:
            said = [server.stdout.readline()]
            while said[-1] and not said[-1].startswith("listening on "):
                said.append(server.stdout.readline())
            if not said[-1]:
                sys.exit("".join(said))
            yield said[-1].split()[-1], server.kill
        finally:
            server.terminate()


def train(steps: int, seed: int, kill_at: int | None = None) -> tuple[list[float], torch.Tensor]:
    """Each step's win rate, and the weights at the end."""
    with replica() as (first, kill), replica() as (second, _), tempfile.TemporaryDirectory() as folder:
        env = envwire.Client([first, second]).env(GAME)
        trainer = make_trainer(env, steps, seed, folder)
        trainer.remove_callback(PrinterCallback)  # It prints every metric of every step.
        trainer.add_callback(Progress)

        def kill_in_mid_episode(embedding: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
            if trainer.state.global_step == kill_at and inputs[0].shape[1] > 1:  # The first guesses are made.
                kill()

        trainer.model.get_input_embeddings().register_forward_pre_hook(kill_in_mid_episode)
        trainer.train()
    return win_rates(trainer.state), torch.nn.utils.parameters_to_vector(trainer.model.parameters())


def plot(calm: list[float], disturbed: list[float], kill_at: int, path: Path) -> None:
    def smooth(rates: list[float]) -> list[float]:
        return [statistics.fmean(rates[max(0, end - WINDOW) : end]) for end in range(1, len(rates) + 1)]

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(calm, color="tab:blue", alpha=0.15, linewidth=1)
    axes.plot(smooth(calm), color="tab:blue", linewidth=4, label="two replicas")
    axes.plot(smooth(disturbed), "--", color="tab:orange", label=f"one of them killed at step {kill_at}")
    axes.axhline(WITHOUT_HINTS, color="grey", linestyle=":", label="the best without reading the hints")
    axes.axvline(kill_at, color="tab:orange", linewidth=0.5)
    axes.set(xlabel="GRPO step", ylabel=f"win rate (mean of {WINDOW} steps)", ylim=(0, 1.02), xlim=(0, len(calm)))
    axes.set_title("A model with random weights learns higher-or-lower", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("demo.png"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    steps, kill_at = arguments.steps, arguments.steps // 2
    calm, weights = train(steps, arguments.seed)
    print(f"win rate: {statistics.fmean(calm[:5]):.2f} at first, {statistics.fmean(calm[-WINDOW:]):.2f} at the end")
    disturbed, other_weights = train(steps, arguments.seed, kill_at)
    plot(calm, disturbed, kill_at, arguments.plot)
    if disturbed != calm or not torch.equal(weights, other_weights):
        sys.exit("killing a replica changed the result")
    print(f"with a replica killed at step {kill_at}: the same win rates and the same weights\nplot: {arguments.plot}")


if __name__ == "__main__":
    main()
