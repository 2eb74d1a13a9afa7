"""veRL's reward function: `pkg://envwire.training.verl`. Its agent loop is in `verl_loop`, which imports veRL."""

from __future__ import annotations

import functools

from envwire.errors import InvalidRequest
from envwire.training.scoring import Scorer, or_raise

_scorer_at = functools.cache(Scorer)


async def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str,
    extra_info: object = None,
    *,
    address: str = "",
    **_: object,
) -> dict[str, float]:
    """Concurrent calls share frames. veRL cannot leave a sample out, so a failure that lasts is raised."""
    if not address:
        raise InvalidRequest("name the server with +reward.custom_reward_function.reward_kwargs.address=HOST:PORT")
    (outcome,) = await _scorer_at(address).score_async([ground_truth], [solution_str])
    score = or_raise(outcome)
    return {"score": score.total, **score.logs()}
