"""What the games share."""

from envwire import RewardType, Signal, SignalBundle
from envwire_adapters.checkout import Checkout

SIGNALS = ("reward",)


def checkout(*packages: str) -> Checkout:
    """For a game that needs these as well. None needs the JAX and torch of the library's own requirements."""
    needs = ", ".join(("numpy", "tqdm", "transformers", *packages))
    return Checkout("abdulhaim/LMRL-Gym", "LLM_RL/environment.py", needs)


def rewards(reward: float) -> SignalBundle:
    return SignalBundle([Signal("reward", RewardType.STEP, float(reward))])
