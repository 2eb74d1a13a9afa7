"""`huggingface/openai/gsm8k`, `huggingface/data/test.jsonl`: questions and answers from the hub or a file."""

from collections.abc import Callable
from functools import partial
from typing import Any

from envwire import Environment, InvalidRequest
from envwire_adapters.huggingface.environment import QuestionAnswering
from envwire_adapters.tool_option import takes_tools


def find(name: str) -> Callable[..., Environment[Any]]:
    if not name:
        raise InvalidRequest("name a data set or a file, as in huggingface/openai/gsm8k or huggingface/test.csv")
    return takes_tools(partial(QuestionAnswering, name), submitted="<answer>{}</answer>")
