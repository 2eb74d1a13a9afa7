import random

from aviary.core import Environment, Message, Tool, ToolRequestMessage
from aviary.env import EnvsTaskDataset


class Dice(Environment):
    """Its plain tool draws from the global generator, and keeps its state in a closure."""

    def __init__(self, goal=12, rules=None):
        self.goal = goal

    async def reset(self):
        self.state = {"total": 0}

        async def stop(state) -> str:
            """Stop rolling."""
            state["stopped"] = True
            return "Stopped."

        def roll(sides: int, state) -> int:
            """Roll a die.

            Args:
                sides: How many it has.
            """
            if sides == 13:
                raise RuntimeError("the die fell off the table")
            state["total"] += random.randint(1, max(sides, 1))
            return state["total"]

        self.tools = [Tool.from_function(roll), Tool.from_function(stop)]
        picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,ZGllcw=="}}
        task = [{"type": "text", "text": f"Get near {self.goal}."}, picture]
        return [Message(role="system", content="You roll dice."), Message(content=task)], self.tools

    async def step(self, action):
        if not isinstance(action, ToolRequestMessage):
            return self.default_no_tool_calls_response
        answers = await self.exec_tool_calls(action, concurrency=False, state=self.state)
        stopped = "stopped" in self.state
        return answers, -abs(self.goal - self.state["total"]) * stopped, stopped, self.state["total"] > 30


class Tables(EnvsTaskDataset):
    """It hands out the same object each time that a task is asked for."""

    def __init__(self):
        super().__init__([Dice(10), Dice(20)])
