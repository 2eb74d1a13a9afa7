from envwire import Environment, TimeStep


class MyEnv(Environment[str]):
    def reset(self, task, seed):
        return TimeStep("What is 6 times 7?", hidden="42")

    def step(self, hidden, action):
        return TimeStep("", terminated=True, success=action.text == hidden)
