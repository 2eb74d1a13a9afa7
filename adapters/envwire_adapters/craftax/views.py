"""What Craftax's symbolic observation holds, as text."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

_TIERS = (None, "wood", "stone", "iron", "diamond")
_ARMOUR_TIERS = (None, "iron", "diamond")
_ENCHANTMENTS = ("", " of fire", " of ice")
_ARMOUR = ("helmet", "chestplate", "leggings", "boots")
_POTIONS = ("red", "green", "blue", "pink", "cyan", "yellow")
_PROJECTILES = ("arrow", "dagger", "fireball", "iceball", "arrow", "slimeball", "fireball", "iceball")


class ClassicView:
    creatures: tuple[str, ...] = ("zombie", "cow", "skeleton", "arrow")
    gauges: tuple[str, ...] = ("health", "food", "drink", "energy")

    def __init__(self, constants: Any) -> None:
        self._constants = constants
        self._blocks = [block.name.lower() for block in constants.BlockType]

    def describe(self, seen: Any, state: Any) -> str:
        """The map comes from the observation, which holds only what is in view and lit."""
        rows, columns = self._constants.OBS_DIM
        channels = len(self._channels())
        tiles = seen[: rows * columns * channels].reshape(rows, columns, channels)
        grid = [[self._name(tile) for tile in row] for row in tiles]
        down, right = np.asarray(self._constants.DIRECTIONS)[state.player_direction]
        faced = grid[rows // 2 + down][columns // 2 + right]
        grid[rows // 2][columns // 2] = f"YOU+{grid[rows // 2][columns // 2]}"
        gauges = [f"{name} {getattr(state, f'player_{name}'):.3g}" for name in self.gauges]
        return "\n".join(
            [
                "View, from the top row down, each from left to right:",
                *(" ".join(row) for row in grid),
                f"Facing: {self._constants.Action(int(state.player_direction)).name.lower()}, towards {faced}",
                f"Inventory: {', '.join(self._possessions(state)) or 'nothing'}",
                f"Status: {', '.join([*gauges, *self._conditions(state)])}",
            ]
        )

    def _channels(self) -> list[str]:
        return [*self._blocks, *self.creatures]

    def _name(self, tile: Any) -> str:
        channels = self._channels()
        return "+".join(filter(None, [channels[place] for place in np.flatnonzero(tile)[::-1]])) or "darkness"

    def _possessions(self, state: Any) -> Iterator[str]:
        return (f"{name} {count}" for name, count in dataclasses.asdict(state.inventory).items() if count)

    def _conditions(self, state: Any) -> Iterator[str]:
        yield f"daylight {state.light_level:.0%}"
        if state.is_sleeping:
            yield "asleep"


class FullView(ClassicView):
    # Five classes of eight.
    creatures = (
        *("zombie", "gnome_warrior", "orc_soldier", "lizard", "knight", "troll", "pigman", "frost_troll"),
        *("cow", "bat", "snail", "", "", "", "", ""),
        *("skeleton", "gnome_archer", "orc_mage", "kobold", "archer", "deep_thing", "fire_elemental", "ice_elemental"),
        *_PROJECTILES,
        *(f"your_{name}" for name in _PROJECTILES),
    )
    gauges = (*ClassicView.gauges, "mana", "xp", "dexterity", "strength", "intelligence")

    def _channels(self) -> list[str]:
        items = [item.name.lower() if item.value else "" for item in self._constants.ItemType]
        return [*self._blocks, *items, *self.creatures, ""]  # The last one says that the tile is lit.

    def _possessions(self, state: Any) -> Iterator[str]:
        held = dataclasses.asdict(state.inventory)
        if pickaxe := _TIERS[held.pop("pickaxe")]:
            yield f"{pickaxe} pickaxe"
        if sword := _TIERS[held.pop("sword")]:
            yield f"{sword} sword{_ENCHANTMENTS[state.sword_enchantment]}"
        if held.pop("bow"):
            yield f"bow{_ENCHANTMENTS[state.bow_enchantment]}"
        for piece, tier, enchantment in zip(_ARMOUR, held.pop("armour"), state.armour_enchantments, strict=True):
            if tier:
                yield f"{_ARMOUR_TIERS[tier]} {piece}{_ENCHANTMENTS[enchantment]}"
        held.update(zip((f"{colour} potion" for colour in _POTIONS), held.pop("potions"), strict=True))
        yield from (f"{name} {count}" for name, count in held.items() if count)

    def _conditions(self, state: Any) -> Iterator[str]:
        yield from super()._conditions(state)
        yield f"floor {state.player_level}"
        is_cleared = state.monsters_killed[state.player_level] >= self._constants.MONSTERS_KILLED_TO_CLEAR_LEVEL
        facts = {
            "resting": state.is_resting,
            "knows fireball": state.learned_spells[0],
            "knows iceball": state.learned_spells[1],
            "ladder down open": is_cleared,
        }
        if state.player_level == len(state.map) - 1:
            has_guards = state.melee_mobs.mask[-1].any() or state.ranged_mobs.mask[-1].any()
            facts["necromancer vulnerable"] = not has_guards and state.boss_timesteps_to_spawn_this_round <= 0
        yield from (fact for fact, holds in facts.items() if holds)
