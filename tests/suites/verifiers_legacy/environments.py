"""Environments on the base classes of verifiers 0.3. The option `kind` picks one."""

import random

import verifiers as vf
from datasets import Dataset

CLEANED = []


def load_environment(kind="reversal"):
    return globals()[kind]()


def words(*chosen):
    return Dataset.from_list(
        [{"question": word, "answer": word[::-1]} for word in chosen or ("stream", "ink", "walrus")]
    )


def exact(parser, completion, answer):
    return float(parser.parse_answer(completion) == answer)


def reversal(rubric=None):
    parser = vf.XMLParser(["answer"])

    async def tagged(completion, **_):
        return float("<answer>" in completion[-1]["content"])

    rubric = rubric or vf.Rubric(funcs=[exact, tagged], weights=[1.0, 0.25], parser=parser)
    return vf.SingleTurnEnv(
        dataset=words(), eval_dataset=words("held"), system_prompt="Reverse it.", parser=parser, rubric=rubric
    )


class Guessing(vf.MultiTurnEnv):
    async def env_response(self, messages, state):
        if messages[-1].content == "outage":
            raise vf.InfraError("the digits are down")
        digit = str(random.randint(1, 3))
        state["won"] = messages[-1].content == digit
        if state["won"]:
            state["final_env_response"] = [vf.UserMessage(content="Right.")]
        return [vf.UserMessage(content=f"It was {digit}.")]

    @vf.cleanup
    async def note_cleaning(self, state):
        CLEANED.append(state["example_id"])


def guessing():
    funcs = [lambda state: state.get("won", False), lambda completion: len(completion) / 16]
    return Guessing(
        dataset=words(), max_turns=4, rubric=vf.Rubric(funcs=funcs, weights=[2.0, -0.5]), timeout_seconds=600
    )


def flip(word: str) -> str:
    """Reverse a word."""
    if word == "outage":
        raise vf.SandboxError("the mirror is down")
    return word[::-1]


def tools(**options):
    return vf.ToolEnv(dataset=words(), tools=[flip], max_turns=4, rubric=vf.Rubric(funcs=[exact]), **options)


def strict_tools():
    return tools(stop_errors=[TypeError])


def group():
    return vf.EnvGroup([reversal(), guessing(), tools()])


class Product(vf.Rubric):
    async def score_rollout(self, state):
        await super().score_rollout(state)
        state["reward"] = state["metrics"]["two"] * state["metrics"]["three"]


def product():
    def two():
        return 2

    def three():
        return 3

    return reversal(Product(funcs=[two, three]))


def raising():
    def lookup(answer):
        return {}[answer]

    return reversal(vf.Rubric(funcs=[lookup]))


def ranking():
    def rank(completions) -> list[float]:
        return list(range(len(completions)))

    return reversal(vf.Rubric(funcs=[rank]))


class Coach(vf.MultiTurnEnv):
    async def env_response(self, messages, state):
        await self.rubric.score_rollout(attempt := vf.State(state, completion=messages))
        return [vf.UserMessage(content=f"That earns {attempt['reward']}.")]


def coach():
    def number(completion):
        return float(completion[-1]["content"])

    return Coach(dataset=words(), max_turns=2, rubric=vf.Rubric(funcs=[number]))


def mathematics():
    rubric = vf.MathRubric(timeout_seconds=3)
    rubric.executor.shutdown()  # As after its process was killed.
    return vf.SingleTurnEnv(dataset=Dataset.from_list([{"question": "Halve 1.", "answer": "1/2"}]), rubric=rubric)


class Forgetful(Guessing):
    async def get_prompt_messages(self, state):
        return state["prompt"]


def forgetful():
    return Forgetful(dataset=words())
