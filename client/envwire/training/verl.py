"""veRL's reward function: `pkg://envwire.training.verl`. `verl_reward` and `verl_loop` import veRL itself."""

from __future__ import annotations

import functools
import logging

from envwire.errors import InvalidRequest
from envwire.training.failures import or_raise
from envwire.training.scoring import Scorer

_scorer_at = functools.cache(Scorer)


async def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str,
    extra_info: object = None,
    *,
    address: str = "",
    opens_reasoning: bool | None = None,
    **_: object,
) -> dict[str, float]:
    """Concurrent calls share frames. veRL cannot leave a sample out, so a failure that lasts is raised.

    Args:
        opens_reasoning: Whether the chat template writes `<think>`. veRL shows a reward function no prompt.
    """
    if not address:
        raise InvalidRequest("name the server with +reward.custom_reward_function.reward_kwargs.address=HOST:PORT")
    if opens_reasoning:
        solution_str = f"<think>{solution_str}"
    elif opens_reasoning is None and "</think>" in solution_str and "<think>" not in solution_str:
        _warn_of_template()
    (outcome,) = await _scorer_at(address).score_async([ground_truth], [solution_str])
    score = or_raise(outcome)
    return {"score": score.total, **score.logs()}


@functools.cache
def _warn_of_template() -> None:
    logging.getLogger(__name__).warning(
        "The chat template seems to write <think>, so reasoning that is cut off will be graded as an answer. Use "
        "envwire's reward manager, or add +reward.custom_reward_function.reward_kwargs.opens_reasoning=true."
    )
