"""The arguments of TRL's `GRPOTrainer`. `reward_funcs` serves alone, and beside either of the other two."""

from envwire.training.trl.environments import environment_factory
from envwire.training.trl.rewards import reward_funcs
from envwire.training.trl.rollouts import rollout_func

__all__ = ["environment_factory", "reward_funcs", "rollout_func"]
