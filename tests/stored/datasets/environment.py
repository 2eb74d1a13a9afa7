"""The environment of the stored data sets beside this file. Never change it: they hold its questions."""

from envwire import Environment, Observation, RewardType, Signal, SignalBundle, TimeStep


class Products(Environment[int]):
    num_tasks = 4
    max_steps = 1
    signals = ("correct", "digits")

    def reset(self, task, seed):
        question = f'Räkna "{task + 2}, times {seed + 10}".\nSvara ✓<|im_end|>'
        opening = [{"role": "system", "content": "Multiply."}, {"role": "user", "content": question}]
        return TimeStep(Observation(messages=opening), hidden=(task + 2) * (seed + 10))

    def step(self, hidden, action):
        correct = Signal("correct", RewardType.OUTCOME, float(action.text == str(hidden)))
        digits = Signal("digits", RewardType.FORMAT, float(action.text.isdigit()), weight=0.25)
        return TimeStep("", rewards=SignalBundle([correct, digits]), terminated=True)
