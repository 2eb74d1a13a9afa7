"""GRPO on GSM8K. With an address, it trains on that server's `gsm8k`, and otherwise starts a server of its own."""

import os
import sys

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from trl import GRPOConfig, GRPOTrainer

import envwire
from envwire.training import dataset
from envwire.training.trl import reward_funcs

if len(sys.argv) > 1:
    env = envwire.Client(sys.argv[1]).env("gsm8k")
else:
    env = envwire.make("huggingface/openai/gsm8k", config="main", split="train")

GRPOTrainer(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    args=GRPOConfig("gsm8k-grpo", report_to="none"),
    train_dataset=dataset(env),
    reward_funcs=reward_funcs(env),
).train()
