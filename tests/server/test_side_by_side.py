import pytest

import envwire
from tests.support import serve

CATALOGUE = """
envs.gem.id = "gem/game:GuessTheNumber-v0-easy"
envs.gem_legs.id = "gem/rg:leg_counting"
envs.legs.id = "reasoning_gym/leg_counting"
envs.reversal.id = "verifiers/tests.suites.verifiers.reversal"
envs.walk.id = "openenv/tests.suites.openenv.environments:Walk"

pools.gem.requirements = ["gem-llm==0.1.0", "reasoning-gym==0.1.23"]
pools.reasoning_gym.requirements = ["reasoning-gym>=0.1.25"]
pools.verifiers.requirements = ["verifiers==0.4.0"]
pools.openenv.requirements = ["openenv==0.10.0"]
"""


@pytest.mark.integration
@pytest.mark.timeout(1200)
def test_one_server_serves_libraries_whose_pins_conflict():
    with serve(catalogue=CATALOGUE, workers=1) as server, envwire.Client(server.address) as client:
        game, walk = client.env("gem"), client.env("walk")
        said = game.step(game.reset(seed=1), "\\boxed{5}").next_state.observation.text
        assert "5" in said
        assert walk.step(walk.reset(), "left").next_state.metadata.step == 1
        assert client.env("reversal").score(0, "maerts").total == 1
        for name in ("legs", "gem_legs"):
            env = client.env(name)
            state = env.reset(task=1)
            assert "legs" in state.observation.text
            results = env.step_many((state, f"<answer>{count}</answer> \\boxed{{{count}}}") for count in range(2000))
            assert sum(result.success for result in results) == 1
