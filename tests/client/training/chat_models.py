"""Tokenizers with the models' own chat templates, which TRL's wheel has, and scripted models to go with them.

Only SmolLM2's vocabulary is the real one, in `smollm2()`. The others are a small byte-level BPE with the template's
control tokens, marked as special where the model's own tokenizer does so.
"""

# ruff: noqa: RUF001 (DeepSeek's tokens are spelt with full-width bars)

import importlib.metadata
import re
from functools import cache

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\n' }}"
)

# For each template: the tokens on which its model ends a reply and a tool call.
STOPS = {
    "smollm2": ("<|im_end|>", "<|im_end|>"),
    "qwen2_5": ("<|im_end|>", "<|im_end|>"),
    "qwen3": ("<|im_end|>", "<|im_end|>"),
    "qwen3_5_think": ("<|im_end|>", "<|im_end|>"),
    "llama3": ("<|eot_id|>", "<|eot_id|>"),
    "llama3_1": ("<|eot_id|>", "<|eot_id|>"),
    "gemma": ("<end_of_turn>", "<end_of_turn>"),
    "gemma3": ("<end_of_turn>", "<end_of_turn>"),
    "glm4moe": ("<|user|>", "<|observation|>"),
    "deepseekv3": ("<｜end▁of▁sentence｜>", "<｜end▁of▁sentence｜>"),
    "gptoss": ("<|return|>", "<|call|>"),
}
_EOS = {"gemma": "<eos>", "gemma3": "<eos>", "glm4moe": "<|endoftext|>"}
_CONTROL = re.compile(r"<\|\w+\|>|<｜[\w▁]+｜>|</?(?:think|tool_call|tool_response)>|<\w+_of_turn>|\[gMASK\]|<sop>")
_NOT_SPECIAL = re.compile(r"</?(?:think|tool_call|tool_response)>|<｜(?:User|Assistant|tool.*)｜>")
_TEXT = "Guess the number, higher or lower.\n\nThe user and the assistant use a tool:\nmysql\nabc\n42 system model"


def template_source(name):
    return importlib.metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text("utf-8")


@cache
def smollm2():
    return AutoTokenizer.from_pretrained(SMOLLM2)


@cache
def tokenizer_for(name):
    return small_tokenizer(template_source(name), _EOS.get(name, STOPS[name][0]))


def small_tokenizer(template=CHATML, eos="<|im_end|>"):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator([_TEXT], trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    controls = sorted({*_CONTROL.findall(template), eos, "<bos>"})
    core.add_tokens([AddedToken(text, special=not _NOT_SPECIAL.match(text), normalized=False) for text in controls])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token=eos, pad_token=eos, bos_token="<bos>", chat_template=template
    )


def spelt(tokenizer, text, stop=None):
    """A reply with a token for each letter, which is not how its text would be encoded."""
    pieces = [
        piece
        for part in re.split(f"({_CONTROL.pattern})", text)
        for piece in ([part] if _CONTROL.match(part) else part)
    ]
    return [id for piece in [*pieces, stop or tokenizer.eos_token] for id in encode(tokenizer, piece)]


def encode(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


def trained_on(ids, mask):
    return [id for id, bit in zip(ids, mask, strict=True) if bit]
