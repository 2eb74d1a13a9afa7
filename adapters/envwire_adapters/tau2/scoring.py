"""Scores a finished transcript with the library's evaluator."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import msgspec
from tau2.data_model.simulation import TerminationReason
from tau2.evaluator import evaluator_nl_assertions
from tau2.evaluator.evaluator import EvaluationType, evaluate_simulation

from envwire import EnvironmentFailed, RewardType, Signal, SignalBundle
from envwire_adapters.actor import Actor
from envwire_adapters.tau2.domain import Domain, is_judged

NOTHING = SignalBundle([Signal("reward", RewardType.OUTCOME, 0.0)])


class _Finding(msgspec.Struct, rename="camel"):
    expected_outcome: str
    met_expectation: bool
    reasoning: str


class _Verdict(msgspec.Struct):
    results: list[_Finding]


async def score(domain: Domain, task: Any, messages: Sequence[Any], judge: Actor | None) -> SignalBundle:
    verdict = await _ask(judge, task, messages) if judge and is_judged(task) else ""
    run = SimpleNamespace(messages=messages, termination_reason=TerminationReason.AGENT_STOP)
    with _judge_says(verdict):
        # Not strict: its replay gives a new bill another id than the one that the policy saw.
        found = evaluate_simulation(run, task, EvaluationType.ALL, domain.solo, domain.name, strict_replay=False)
    parts = [
        Signal(basis.value.lower(), RewardType.OUTCOME, float(reward), weight=0.0)
        for basis, reward in (found.reward_breakdown or {}).items()
    ]
    return SignalBundle([Signal("reward", RewardType.OUTCOME, float(found.reward)), *parts])


async def _ask(judge: Actor, task: Any, messages: Sequence[Any]) -> str:
    """Put the evaluator's own question to the user's endpoint."""
    with _judge_says("{}") as asked:
        evaluator_nl_assertions.NLAssertionsEvaluator.calculate_reward(task, messages)
    question = [{"role": part.role, "content": part.content} for part in asked.call_args.kwargs["messages"]]
    reply = (await judge.ask(question)).text
    verdict = reply[reply.find("{") : reply.rfind("}") + 1]
    try:
        findings = msgspec.json.decode(verdict, type=_Verdict).results
    except msgspec.DecodeError:
        findings = []
    if len(findings) != len(task.evaluation_criteria.nl_assertions):  # The evaluator passes what is left out.
        raise EnvironmentFailed("the judge did not give a verdict on each assertion; try another `judge_model`")
    return verdict


def _judge_says(verdict: str) -> Any:
    """The evaluator has no setting for its judge, and would call OpenAI. Nothing may be awaited inside this."""
    return patch.object(evaluator_nl_assertions, "generate", return_value=SimpleNamespace(content=verdict))
