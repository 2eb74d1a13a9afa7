"""A toolset that all episodes share, whose state is each episode's own."""

import verifiers.v1 as vf

__all__ = ["Tally"]


class State(vf.State):
    total: int = 0


class Counter(vf.Toolset[vf.SharedToolsetConfig, State]):
    @vf.tool
    def add(self, amount: int) -> str:
        """Add to the total."""
        self.state.total += amount
        if self.state.total > 9:
            raise ValueError("that is too much")
        return f"The total is {self.state.total}."


class Task(vf.Task[vf.TaskData, State]):
    async def setup(self, trace):
        trace.state.total = self.data.idx

    @vf.stop
    async def enough(self, trace: vf.Trace) -> bool:
        return trace.num_turns >= 4

    @vf.reward
    async def added(self, trace: vf.Trace) -> float:
        return trace.state.total - self.data.idx

    @vf.metric
    async def results_seen(self, trace: vf.Trace) -> float:
        return len(trace.tool_messages)


class Tally(vf.Taskset[Task, vf.TasksetConfig]):
    @classmethod
    def toolsets(cls, config):
        return [Counter(vf.SharedToolsetConfig())]

    def load(self):
        return [Task(vf.TaskData(prompt="Count as high as you may."), self.config.task) for _ in range(4)]


if __name__ == "__main__":
    Counter.run()
