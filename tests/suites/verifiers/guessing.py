"""An endless task set whose `Env` takes the user's turns, and draws from the global generator between them."""

import itertools
import random

import verifiers.v1 as vf

__all__ = ["Game", "Guessing"]


class Task(vf.Task[vf.TaskData]):
    @vf.reward(weight=-0.5)
    async def costs(self, trace: vf.Trace):
        return {"turns": trace.num_turns / 8, "letters": len(trace.transcript) / 1024}


class Guessing(vf.Taskset[Task, vf.TasksetConfig]):
    INFINITE = True

    def load(self):
        return (Task(vf.TaskData(name=f"game {number}"), self.config.task) for number in itertools.count())


class GameConfig(vf.EnvConfig):
    player: vf.AgentConfig = vf.AgentConfig(max_turns=4)


class Game(vf.Env[GameConfig]):
    async def run(self, task, agents):
        random.seed(task.data.name)
        async with agents.player.interaction(task) as interaction:
            segment = await interaction.turn("Which digit is next, from 1 to 3?")
            while not segment.terminated and segment.last_reply != (digit := str(random.randint(1, 3))):
                segment = await interaction.turn(f"It was {digit}. And now?")
        interaction.trace.record_reward("guessed", float(not segment.terminated), 2.0)

    async def finalize(self, task, episode):
        episode.traces[0].record_metric("traces", len(episode.traces))
