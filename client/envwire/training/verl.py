"""veRL's reward function: `pkg://envwire.training.verl`. `verl_reward` and `verl_loop` import veRL itself."""

from __future__ import annotations

import functools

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
    if not isinstance(opens_reasoning, bool):  # A wrong guess would grade reasoning that was cut off as an answer.
        raise InvalidRequest(
            "use envwire's reward manager, or say whether the chat template writes <think> with "
            "+reward.custom_reward_function.reward_kwargs.opens_reasoning=true or false"
        )
    if opens_reasoning:
        solution_str = f"<think>{solution_str}"
    (outcome,) = await _scorer_at(address).score_async([ground_truth], [solution_str])
    score = or_raise(outcome)
    return {"score": score.total, **score.logs()}
