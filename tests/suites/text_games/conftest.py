import json
from pathlib import Path

import alfworld
import pytest
import textworld

from tests.support import data_file


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    """A TextWorld game of three quests, each worth a point, which is lost by eating the apple."""
    maker = textworld.GameMaker()
    hall, cellar = maker.new_room("hall"), maker.new_room("cellar")
    maker.connect(hall.south, cellar.north)
    maker.set_player(hall)
    apple, chest, coin = maker.new("f", "apple"), maker.new("c", "type Q chest"), maker.new("o", "coin")
    chest.add_property("closed")
    hall.add(apple)
    cellar.add(chest)
    chest.add(coin)

    def event(name, *things):
        return textworld.generator.game.Event(conditions={maker.new_fact(name, *things)})

    goals = [event("in", apple, maker.inventory), event("open", chest), event("in", coin, maker.inventory)]
    maker.quests = [textworld.generator.game.Quest(win_events=[goal]) for goal in goals]
    maker.quests.append(textworld.generator.game.Quest(fail_events=[event("eaten", apple)]))
    maker.set_walkthrough(["take apple", "go south", "open type Q chest", "take coin from type Q chest"])
    return Path(maker.compile(str(tmp_path_factory.mktemp("stories") / "tw-coin.z8")))


@pytest.fixture(scope="session")
def tiny_game():
    return {
        "pddl_domain": Path(alfworld.ALFRED_PDDL_PATH).read_text(),
        "grammar": Path(alfworld.ALFRED_TWL2_PATH).read_text().replace("UNKNOWN GOAL", "put an apple in fridge"),
        "pddl_problem": data_file("alfworld_tiny/problem.pddl").read_text(),
        "solvable": True,
        "walkthrough": [
            "go to countertop 1",
            "take apple 1 from countertop 1",
            "go to fridge 1",
            "open fridge 1",
            "move apple 1 to fridge 1",
        ],
    }


@pytest.fixture(scope="session")
def add_game(tiny_game):
    def add(data, name, **changes):
        folder = data / "json_2.1.1/train" / name
        folder.mkdir(parents=True)
        (folder / "game.tw-pddl").write_text(json.dumps(tiny_game | changes))
        return folder / "game.tw-pddl"

    return add
