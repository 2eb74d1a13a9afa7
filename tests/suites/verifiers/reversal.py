"""One turn, with two weighted rewards and a metric."""

import verifiers.v1 as vf

__all__ = ["Reversal"]


class Data(vf.TaskData):
    answer: str


class Task(vf.Task[Data]):
    @vf.reward(weight=0.75)
    async def exact(self, trace: vf.Trace) -> float:
        return float(trace.last_reply == self.data.answer)

    @vf.reward(weight=0.25)
    async def same_length(self, trace: vf.Trace) -> float:
        return float(len(trace.last_reply) == len(self.data.answer))

    @vf.metric
    async def length(self, trace: vf.Trace) -> float:
        return len(trace.last_reply)


class Config(vf.TasksetConfig):
    words: tuple[str, ...] = ("stream", "planet", "walrus", "ink")


class Reversal(vf.Taskset[Task, Config]):
    def load(self):
        for word in self.config.words:
            yield Task(Data(system_prompt="Reverse the word.", prompt=word, answer=word[::-1]), self.config.task)
