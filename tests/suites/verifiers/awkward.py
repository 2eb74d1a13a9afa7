"""Its option `kind` picks a task that the library would get wrong, or that needs more than a chat."""

import verifiers.v1 as vf

__all__ = ["Awkward"]


class Moody(vf.Task[vf.TaskData]):
    @vf.reward
    async def mood(self, trace: vf.Trace, runtime=None) -> float:
        if trace.last_reply == "raise":
            raise KeyError("ZQ-7741")
        if trace.last_reply == "run":
            await runtime.run(["true"], {})
        while trace.last_reply == "hang":
            pass
        return 1.0


class NeedsRuntime(vf.Task[vf.TaskData]):
    @vf.reward
    async def tests_pass(self, runtime) -> float:
        return 1.0


class NeedsContainer(vf.Task[vf.TaskData]):
    NEEDS_CONTAINER = True


class Intercepts(vf.Task[vf.TaskData]):
    @vf.intercept
    def censor(self, response: vf.Response):
        return response


class Shell(vf.Toolset[vf.ToolsetConfig]):
    pass


class NeedsSandbox(vf.Task[vf.TaskData]):
    @classmethod
    def toolsets(cls, config):
        return [Shell(vf.ToolsetConfig(colocated=True))]


class Notes(vf.Toolset[vf.ToolsetConfig]):
    TOOL_PREFIX = None

    async def setup_task(self, task):
        self.note = f"Note {task.idx}."

    @vf.tool
    async def read(self) -> str:
        return self.note


class OwnTools(vf.Task[vf.TaskData]):
    @classmethod
    def toolsets(cls, config):
        return [Notes(vf.ToolsetConfig())]


class Config(vf.TasksetConfig):
    kind: str = "Moody"


class Awkward(vf.Taskset[Moody, Config]):
    def load(self):
        return [globals()[self.config.kind](vf.TaskData(prompt="Go."), self.config.task) for _ in range(2)]
