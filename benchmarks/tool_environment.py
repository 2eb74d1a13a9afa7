"""Apart from the other environments, whose workers should not import the toolbox."""

from envwire import TimeStep
from envwire_adapters.toolbox import ToolEnvironment, calculator


class Calculating(ToolEnvironment[None]):
    functions = (calculator,)
    max_steps = 20

    def start(self, task: int, seed: int) -> TimeStep[None]:
        return TimeStep("Calculate.")

    def grade(self, state: None, answer: str) -> bool:
        return False
