"""An agent written the way rLLM has it, playing FrozenLake.

python examples/rllm_agent.py                                       # with a scripted policy
python examples/rllm_agent.py MODEL http://localhost:8000/v1        # with a model
"""

import re
import sys

import envwire
from envwire import agents
from envwire.agents import Action, AgentExecutionEngine, BaseAgent, Step, Trajectory


class LakeAgent(BaseAgent):
    def __init__(self):
        self.reset()

    def reset(self):
        self._trajectory = Trajectory()
        self.messages = [{"role": "system", "content": "Think, and then give one move."}]
        self.observation = None

    @property
    def chat_completions(self):
        return self.messages

    @property
    def trajectory(self):
        return self._trajectory

    def update_from_env(self, observation, reward, done, info, **kwargs):
        self.observation = observation
        self.messages.append({"role": "user", "content": observation})

    def update_from_model(self, response, **kwargs):
        self.messages.append({"role": "assistant", "content": response})
        moves = re.findall(r"left|down|right|up", response.lower())
        move = moves[-1] if moves else response
        self._trajectory.steps.append(
            Step(
                chat_completions=list(self.messages),
                observation=self.observation,
                action=move,
                model_response=response,
            )
        )
        return Action(action=move)


def scripted(messages):
    moves_made = sum(message["role"] == "assistant" for message in messages)
    return f"I will go {['down', 'down', 'right', 'down', 'right', 'right'][moves_made]}."


if __name__ == "__main__":
    policy = agents.OpenAIPolicy(*sys.argv[1:]) if sys.argv[1:] else scripted
    with envwire.make("gymnasium/FrozenLake-v1", is_slippery=False) as env:
        engine = AgentExecutionEngine(env, policy, LakeAgent, max_steps=20, gamma=0.9)
        for trajectory in engine.run([0], n=2):
            print(trajectory.failure or f"{trajectory.ending} with reward {trajectory.reward}")
            for step in trajectory.steps:
                print(f"  {step.action:5}  return {step.mc_return:.3f}")
