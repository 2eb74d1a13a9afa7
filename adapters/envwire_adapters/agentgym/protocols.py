"""How AgentGym's servers differ. Each has /create, /reset, /step and /observation, with fields of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from envwire_adapters.replies import HOW_TO_REPLY


@dataclass(frozen=True)
class Protocol:
    rules: str
    """What the policy is told first, as no server says it."""
    examples: tuple[str, ...]
    task_field: str
    id_field: str = "id"
    text_field: str = "observation"
    prefix: str = ""
    create_with: Mapping[str, object] = field(default_factory=dict)
    reset_with: Mapping[str, object] = field(default_factory=dict)
    closes: bool = False
    """Whether there is a /close."""
    wins_at: tuple[str, float] = ("reward", 1)
    """An episode is won if it ends with at least this in that field."""
    repeats_reward: bool = False
    """Whether `reward` is how the episode stands, and so comes again for an action that changes nothing."""
    num_tasks: int | None = None
    deterministic: bool = True
    resets_race: bool = False
    """Whether resets draw from a generator that the server's threads share."""
    takes_whole_reply: bool = False


PROTOCOLS = {
    "alfworld": Protocol(
        f"Carry out a household task, with one of the available actions in each turn. {HOW_TO_REPLY}",
        ("look", "inventory", "go to cabinet 1"),
        task_field="game",
        reset_with={"world_type": "Text"},
        num_tasks=2620,
    ),
    "babyai": Protocol(
        f"Reach your goal in a grid of rooms, with one of the available actions in each turn. {HOW_TO_REPLY}",
        ("turn left", "turn right", "move forward"),
        task_field="data_idx",
        closes=True,
        wins_at=("reward", 0.5),
        repeats_reward=True,
    ),
    "maze": Protocol(
        f"Find the goal of a maze. The actions are: move up, move down, move left, move right. {HOW_TO_REPLY}",
        ("move up", "move down", "move left", "move right"),
        task_field="game",
        prefix="maze/",
        num_tasks=25,
    ),
    "sciworld": Protocol(
        "Carry out a science task with commands such as: look around, go to kitchen, open door, pick up pot, "
        f"move pot to stove, activate stove, focus on water, wait. {HOW_TO_REPLY}",
        ("look around", "inventory", "open door to hallway"),
        task_field="data_idx",
        closes=True,
        wins_at=("score", 100),
        deterministic=False,
    ),
    "searchqa": Protocol(
        "",
        ("<search>capital of France</search>", "<answer>Paris</answer>"),
        task_field="id",
        id_field="env_idx",
        create_with={"id": 0},
        closes=True,
        repeats_reward=True,
        takes_whole_reply=True,
    ),
    "textcraft": Protocol(
        "Craft an item. The actions are: one of the crafting commands; get COUNT ITEM, for what cannot be crafted; "
        f"inventory. {HOW_TO_REPLY}",
        ("inventory", "get 4 oak logs", "craft 4 oak planks using 1 oak logs"),
        task_field="data_idx",
        closes=True,
        num_tasks=544,
        resets_race=True,
    ),
    "webshop": Protocol(
        f"Buy what the instruction asks for. The actions are search[WORDS] and click[BUTTON]. {HOW_TO_REPLY}",
        ("search[shirt]", "click[next >]", "click[back to search]"),
        task_field="session_id",
        id_field="env_idx",
        text_field="state",
        deterministic=False,  # Each instance draws its own prices.
    ),
    "wordle": Protocol(
        "Guess a word of five letters in six tries. Each letter of a guess is marked g (in the right place), "
        f"y (elsewhere in the word) or b (not in the word). {HOW_TO_REPLY}",
        ("about", "crane", "their"),
        task_field="seed",
        prefix="wordle/",
    ),
}
