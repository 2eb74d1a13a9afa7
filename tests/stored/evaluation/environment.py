"""The environment of the stored run beside this file. Never change it: the run holds its fingerprint and its words."""

from envwire import Environment, Image, Observation, RewardType, Signal, SignalBundle, TimeStep, Tool, ToolResult

PEEK = Tool("peek", "Shows the number.", {"type": "object", "properties": {"hard": {"type": "boolean"}}})


class Guess(Environment[int]):
    num_tasks = 5
    max_steps = 3
    signals = ("right", "effort")
    version = "1"

    def __init__(self, offset: int = 0):
        self.offset = offset

    def reset(self, task, seed):
        return TimeStep(Observation(f"Guess number {task} ✓", tools=[PEEK]), hidden=task + self.offset)

    def step(self, hidden, action):
        if action.tool_calls:
            results = [ToolResult(call.id, call.name, str(hidden), bool(call.error)) for call in action.tool_calls]
            seen = Observation("Look.", images=[Image(b"\x89PNG")], tool_results=results)
            effort = Signal("effort", RewardType.STEP, -1.0, weight=0.25, feedback="That costs.")
            return TimeStep(seen, hidden=hidden, rewards=SignalBundle([effort]), info={"big": 2**53 + 1})
        right = action.text == str(hidden)
        rewards = SignalBundle([Signal("right", RewardType.OUTCOME, float(right))])
        return TimeStep("", hidden=hidden, rewards=rewards, terminated=True, success=right)
