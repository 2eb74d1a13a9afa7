"""Three games search for their boards, for up to minutes. These searches find the same boards many times sooner."""

from __future__ import annotations

import contextlib
import itertools
import pkgutil
from collections.abc import Iterator
from typing import Any

import numpy as np

from envwire_adapters.word_games import replaced

_WALL, _TARGET, _PULLED_BOX, _PLAYER = 0, 2, 3, 5
_MOST_ROOMS, _MOST_PULLS_AND_STEPS = 300_000, 298
_MOST_JAMS, _LOT, _EXIT_ROW = 1000, 6, 2


def quickly(game_class: type) -> contextlib.AbstractContextManager[None]:
    """Reset a game inside this."""
    if (search := _SEARCHES.get(game_class.__module__)) is None:
        return contextlib.nullcontext()
    owner, name, ours = search
    return replaced(pkgutil.resolve_name(owner), name, ours)


def _pull_boxes(room: Any, floor: Any) -> tuple[Any, int, dict[Any, Any]]:
    """Sokoban, played backwards and depth first. Gives the best room that has no target covered, and its score.

    A cell is a number, and a set of cells is that number's bits. The order and the limits are the library's.
    """
    width, cells = room.shape[1], range(room.size)
    targets = tuple(np.flatnonzero(floor == _TARGET).tolist())
    on_targets, is_open = sum(1 << cell for cell in targets), (floor != _WALL).ravel().tolist()
    ways = [
        [(cell + way, 1 << cell + way, 1 << cell - way) for way in (-width, width, -1, 1) if is_open[cell + way]]
        if is_open[cell]
        else []
        for cell in cells
    ]
    if not all(any(is_open[2 * cell - target] for cell, _, _ in ways[target]) for target in targets):
        return room, 0, {}  # A box cannot leave its target.
    distances = [
        [abs(cell // width - to // width) + abs(cell % width - to % width) for cell in cells] for to in targets
    ]
    seen: set[tuple[int, int, int]] = set()
    best = 0, 0, targets

    def visit(player: int, boxes: tuple[int, ...], taken: int, unmoved: int, pulls: int, depth: int) -> None:
        nonlocal best
        if depth > _MOST_PULLS_AND_STEPS or len(seen) == _MOST_ROOMS:
            return
        seen.add((player, taken, unmoved))
        if not (taken | 1 << player) & on_targets:
            score = pulls * sum(map(list.__getitem__, distances, boxes))
            if score > best[0]:
                best = score, player, boxes
        for cell, ahead, behind in ways[player]:
            if taken & ahead:
                continue
            if not taken & behind:
                if (cell, taken, unmoved) not in seen:
                    visit(cell, boxes, taken, unmoved, pulls, depth + 1)
            elif (after := (cell, taken ^ behind | 1 << player, unmoved & ~behind)) not in seen:
                pulled = tuple([player if box == 2 * player - cell else box for box in boxes])
                visit(cell, pulled, after[1], after[2], pulls + 1, depth + 1)

    visit(int(np.argmax(room == _PLAYER)), targets, on_targets, on_targets, 0, 0)
    seen.clear()  # `visit` refers to itself, so this would wait for the collector.
    score, player, boxes = best
    room = floor.copy()
    room.flat[[*boxes, player]] = [*[_PULLED_BOX] * len(boxes), _PLAYER]
    return room, score, {divmod(target, width): divmod(box, width) for target, box in zip(targets, boxes, strict=True)}


def _count_solutions(game: Any, grid: list[list[int]], solutions: list[None]) -> None:
    """Sudoku, which asks only whether there is more than one. The cell with the fewest choices is filled first."""
    used, blanks = [0] * 27, []  # The digits in each row, column and square, as bits.
    for row, column in np.ndindex(9, 9):
        groups = row, 9 + column, 18 + row // 3 * 3 + column // 3
        blanks += [] if grid[row][column] else [groups]
        for group in groups:
            used[group] |= 1 << grid[row][column] >> 1

    def fill(blanks: list[tuple[int, int, int]], used: list[int]) -> Iterator[None]:
        if not blanks:
            yield
            return
        counts = [(used[row] | used[column] | used[square]).bit_count() for row, column, square in blanks]
        fullest = counts.index(max(counts))
        groups, rest = blanks[fullest], blanks[:fullest] + blanks[fullest + 1 :]
        ruled_out = used[groups[0]] | used[groups[1]] | used[groups[2]]
        for digit in (1 << shift for shift in range(9) if not ruled_out >> shift & 1):
            yield from fill(rest, [bits | digit if group in groups else bits for group, bits in enumerate(used)])

    solutions += itertools.islice(fill(blanks, used), 2)


def _is_solvable(game: Any, vehicles: list[Any]) -> bool:
    """Rush Hour, breadth first, within as many positions as the library tries. A vehicle is its cells, as bits."""
    start = tuple(sum(1 << row * _LOT + column for row, column in one.cells()) for one in vehicles)
    left, top = sum(1 << row * _LOT for row in range(_LOT)), 2**_LOT - 1
    across, along = (1, left << _LOT - 1, left), (_LOT, top << _LOT * (_LOT - 1), top)
    lanes = [across if one.horizontal else along for one in vehicles]
    red, at_exit = [one.vid for one in vehicles].index("X"), 1 << _EXIT_ROW * _LOT + _LOT - 1
    seen, queue = {start}, [start]
    for jam in itertools.islice(queue, _MOST_JAMS):
        taken = sum(jam)
        for number, (cells, (stride, far_edge, near_edge)) in enumerate(zip(jam, lanes, strict=True)):
            for moved, edge in ((cells << stride, far_edge), (cells >> stride, near_edge)):
                if not (cells & edge or moved & (taken ^ cells)):
                    after = (*jam[:number], moved, *jam[number + 1 :])
                    if after[red] & at_exit:
                        return True
                    if after not in seen:
                        seen.add(after)
                        queue.append(after)
    return bool(start[red] & at_exit)


_SEARCHES = {
    "gem.envs.game_env.sokoban.sokoban": ("gem.envs.game_env.sokoban.utils", "reverse_playing", _pull_boxes),
    "textarena.envs.Sokoban.env": ("textarena.envs.Sokoban.utils", "reverse_playing", _pull_boxes),
    "textarena.envs.Sudoku.env": ("textarena.envs.Sudoku.env:SudokuEnv", "_count_solutions", _count_solutions),
    "textarena.envs.RushHour.env": ("textarena.envs.RushHour.env:RushHourEnv", "_is_solvable", _is_solvable),
}
"""By a game's module: where its search is, and ours."""
