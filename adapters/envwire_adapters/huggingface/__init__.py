"""`huggingface/openai/gsm8k`, `huggingface/data/test.jsonl`: questions and answers from the hub or a file."""

from collections.abc import Callable
from functools import partial

from envwire import InvalidRequest
from envwire_adapters.huggingface.environment import QuestionAnswering


def find(name: str) -> Callable[..., QuestionAnswering]:
    if not name:
        raise InvalidRequest("name a data set or a file, as in huggingface/openai/gsm8k or huggingface/test.csv")
    return partial(QuestionAnswering, name)
