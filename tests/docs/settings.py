"""What each page assumes of its reader, and what cannot run here. A block that is not listed runs in `make test`."""

import collections
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tests.client.agents.endpoint import completion
from tests.docs.pages import Example
from tests.support import data_file

sh, python = partial(Example, "sh"), partial(Example, "python")

NEVER_RUN = {
    r"\bpip install |^make |^git clone |-m venv ": "It installs or downloads. test_text.py checks extras and targets.",
    r"^docker |runtime(=.| )docker|\"image\":|^FROM ": "It needs an image. See the tests of containers.",
    r"^kubectl |\bsbatch |envwire-\$job": "It needs a cluster. See tests/deploy.",
    r"\bray\b[ .]": "It needs a Ray cluster. See tests/suites/ray.",
    r"GRPOTrainer\(|-m (verl|openrlhf)\.": "It trains. See the trainer's suite.",
}


def plain_model():
    return lambda request: completion("<answer>right</answer>")


def judge():
    return lambda request: completion(json.dumps({"reasoning": "It is right.", "feedback": "Well done."}))


def published_gsm8k_solutions():
    questions = [json.loads(line)["question"].strip() for line in data_file("gsm8k/test.jsonl").open()]
    solutions = collections.defaultdict(list)
    for row in map(json.loads, data_file("gsm8k/solutions.jsonl").open()):
        solutions[questions[row["task"]]].append(row["response"])
    return lambda request: completion(solutions[request["messages"][-1]["content"].rpartition("\n\n")[0]].pop())


@dataclass(frozen=True)
class Setting:
    """The reader starts with a copy of `files/`, `examples/` and `deploy/`."""

    before: Sequence[Example] = ()
    after: Sequence[Example] = ()  # Uses what the page only defines.
    instead: dict[str, str] = field(default_factory=dict)  # Edits to the page's blocks.
    saved_as: dict[str, str] = field(default_factory=dict)  # A file's name, and words of the block that it holds.
    not_run: dict[str, str] = field(default_factory=dict)  # Words of a block or a command, and why.
    data: dict[str, str] = field(default_factory=dict)  # A path, and what it is in ENVWIRE_TEST_DATA.
    model: Callable = plain_model  # Makes what answers at port 8000.
    programs: Sequence[str] = ()
    suite: str = ""  # Whose virtual environment has the page's library.
    slow: bool = False


GSM8K_SERVER = sh("envwire serve --config gsm8k.toml")
CATALOGUE_SERVER = sh("envwire serve --config catalogue.toml --workers 1")
MAKE_RUN = sh("envwire serve --config examples/catalogue.toml --workers 1")
TRAINER = """
from envwire.training import dataset
from tests.client.training.chat_models import spelt, tokenizer_for
tokenizer = tokenizer_for("smollm2")
tokenizer.add_special_tokens({"pad_token": "<|endoftext|>"})
references = list(dataset(env, tasks=1)["task"])
[reference], responses = references, ["18"]
"""


def served(name):
    return f'env = envwire.Client("127.0.0.1:50051").env({name!r})\n'


SETTINGS = {
    "README.md": Setting(before=[MAKE_RUN]),
    "docs/agents.md": Setting(instead={"range(100)": "range(2)"}),
    "docs/architecture.md": Setting(not_run={"trainer ── SDK": "A diagram."}),
    "docs/branching.md": Setting(slow=True),
    "docs/checking.md": Setting(
        not_run={"partial: there was time": "Its counts depend on the clock."},
        after=[
            sh("sed -i 's/action.text.0. == hidden.0. and //; s/, info=.*)/)/' riddles.py"),
            python("test_riddle(), test_its_answers_were_checked()"),
        ],
        slow=True,
    ),
    "docs/concepts.md": Setting(before=[GSM8K_SERVER], slow=True),
    "docs/configuration.md": Setting(slow=True),
    "docs/containers.md": Setting(before=[sh("mkdir levels results")]),
    "docs/evaluation.md": Setting(
        data={"openai/gsm8k/main/test.jsonl": "gsm8k/test.jsonl"}, model=published_gsm8k_solutions, slow=True
    ),
    "docs/grading.md": Setting(
        after=[python('assert step(None, "18", envwire.Action("<answer>18</answer>")).success')]
    ),
    "docs/monitoring.md": Setting(before=[sh("cp gsm8k.toml catalogue.toml")]),
    "docs/other-languages.md": Setting(not_run={"main step 1": "tests/deploy/test_clients.py compares it."}),
    "docs/performance.md": Setting(
        before=[sh("cp gsm8k.toml catalogue.toml")],
        instead={"$(seq 50051 50058)": "50051", "range(50051, 50059)": "[50051]"},
        after=[python("assert client.environments()")],
        slow=True,
    ),
    "docs/playground.md": Setting(slow=True),
    "docs/protocol.md": Setting(before=[MAKE_RUN], programs=["grpcurl", "jq"], slow=True),
    "docs/report.md": Setting(
        before=[
            sh(f"envwire rescore answers.jsonl --env huggingface/questions.csv --out runs/{name}")
            for name in ("base", "tuned")
        ],
        slow=True,
    ),
    "docs/sandbox.md": Setting(programs=["bwrap"]),
    "docs/scaling.md": Setting(
        before=[
            sh(
                "sed 's/bind .*proto/bind 127.0.0.1:50051 proto/; s/-1 .*/-1 127.0.0.1:50061/; "
                "s/-2 .*/-2 127.0.0.1:50062/; /replica-3/d' deploy/haproxy/haproxy.cfg > haproxy.cfg"
            )
        ],
        not_run={"differ in what they serve": "A line of the log, with random names."},
        programs=["haproxy", "openssl"],
        slow=True,
    ),
    "docs/security.md": Setting(programs=["openssl"]),
    "docs/signals.md": Setting(
        saved_as={"my_rewards.py": "def brevity"},
        model=judge,
        not_run={"Check the second subtraction": "It quotes a judge."},
        after=[CATALOGUE_SERVER, python(served("gsm8k") + 'assert env.step(env.reset(), "18").rewards.total == 1.1')],
        slow=True,
    ),
    "docs/tools.md": Setting(
        before=[python("from my_module import MyEnv as Quiz")],
        after=[sh("envwire check python/shop:Shop")],
        programs=["bwrap"],
        slow=True,
    ),
    "docs/training.md": Setting(
        before=[
            sh('export PYTHONPATH="$CHECKOUT"'),
            GSM8K_SERVER,
            python(served("gsm8k")),
            python(TRAINER),
        ],
        instead={
            "<|endoftext|> <|im_end|>": "<|im_end|> <|endoftext|>",  # The stand-in vocabulary has another order.
            "tasks=1000": "tasks=10",
            "None]: ...": "None]: return spelt(tokenizer, '18'), None",
        },
        slow=True,
    ),
    "docs/training/openrlhf.md": Setting(before=[GSM8K_SERVER], suite="openrlhf"),
    "docs/training/verl.md": Setting(before=[GSM8K_SERVER], slow=True),
    "docs/writing-environments.md": Setting(
        not_run={"[project.entry-points": "It belongs in a package's pyproject.toml."},
        after=[
            python(
                'env = envwire.make("python/game:Game", runtime="inline")\nassert env.step(env.reset(), "stop").done'
            )
        ],
    ),
    "docs/adapters/agentgym.md": Setting(
        not_run=dict.fromkeys(["cd AgentGym", "uvicorn", "envwire play"], "It needs a checkout of AgentGym.")
    ),
    "docs/adapters/alfworld.md": Setting(
        data={"alfworld": "alfworld"},
        before=[sh("export ALFWORLD_DATA=$PWD/alfworld")],
        not_run={"alfworld-download": "It downloads."},
        suite="text_games",
    ),
    "docs/adapters/aviary.md": Setting(suite="aviary"),
    "docs/adapters/code.md": Setting(programs=["bwrap"], slow=True),
    "docs/adapters/craftax.md": Setting(suite="craftax"),
    "docs/adapters/gem.md": Setting(suite="gem"),
    "docs/adapters/gymnasium.md": Setting(slow=True),
    "docs/adapters/huggingface.md": Setting(slow=True),
    "docs/adapters/jericho.md": Setting(
        before=[sh("tw-make custom --world-size 2 --quest-length 2 --seed 1 --output games/tw-1.z8")],
        instead={"zork1.z5": "tw-1.z8"},
        suite="text_games",
    ),
    "docs/adapters/lmrl.md": Setting(not_run={"envwire play": "It needs a checkout of LMRL-Gym."}),
    "docs/adapters/mcp.md": Setting(
        before=[sh("python server.py 8000 &"), GSM8K_SERVER],
        saved_as={"my_module.py": "def has_noted"},
        after=[CATALOGUE_SERVER, python(served("notes") + 'assert env.step(env.reset(), "Done.").success')],
        slow=True,
    ),
    "docs/adapters/minigrid.md": Setting(suite="minigrid"),
    "docs/adapters/nemo_gym.md": Setting(
        before=[
            sh('PYTHONPATH="$CHECKOUT" python -m tests.suites.nemo_gym.servers 8000 &'),
            sh("ln -s \"$(python -c 'import resources_servers as r; print(*r.__path__)')\" ."),
        ],
        instead={":8000": ":8000/mcqa"},
        suite="nemo_gym",
    ),
    "docs/adapters/openenv.md": Setting(suite="openenv"),
    "docs/adapters/reasoning_gym.md": Setting(after=[CATALOGUE_SERVER], slow=True),
    "docs/adapters/scienceworld.md": Setting(programs=["java"], suite="scienceworld"),
    "docs/adapters/skyrl_gym.md": Setting(
        saved_as={"train.jsonl": "reward_spec"},
        before=[
            python(
                "import pyarrow.json, pyarrow.parquet\n"
                "pyarrow.parquet.write_table(pyarrow.json.read_json('train.jsonl'), 'train.parquet')"
            )
        ],
        suite="skyrl_gym",
    ),
    "docs/adapters/textarena.md": Setting(suite="textarena"),
    "docs/adapters/textworld.md": Setting(suite="text_games"),
    "docs/adapters/verifiers.md": Setting(suite="verifiers"),
}
