from openenv.core import Action, Environment, Observation, State


class Drop(Action):
    column: int


class Connect4Environment(Environment[Drop, Observation, State]):
    state = State()

    def reset(self, seed=None):
        return Observation()

    def step(self, action):
        return Observation(reward=action.column)
