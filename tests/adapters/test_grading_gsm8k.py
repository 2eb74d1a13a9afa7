import json
import time

import pytest

from envwire_adapters.grading import grade
from tests.support import data_file


def records(name):
    return [json.loads(line) for line in data_file(name).read_text(encoding="utf-8").splitlines()]


@pytest.mark.integration
def test_verdicts_equal_those_of_math_verify():
    """With `-s`, this also prints what each costs."""
    from math_verify import parse, verify

    def theirs(response, gold):
        return verify(parse(gold, parsing_timeout=None), parse(response, parsing_timeout=None), timeout_seconds=None)

    golds = [row["answer"].rpartition("#### ")[2] for row in records("gsm8k/test.jsonl")]
    solutions = records("gsm8k/solutions.jsonl")
    for name, grader in [("envwire", grade), ("math-verify", theirs)]:
        grader("#### 1", "1")
        start = time.process_time()
        verdicts = [bool(grader(solution["response"], golds[solution["task"]])) for solution in solutions]
        print(f"{name}: {(time.process_time() - start) / len(solutions) * 1e6:.0f} CPU microseconds a solution")
        assert verdicts == [solution["is_correct"] for solution in solutions]
