"""Play an environment in the terminal, with undo and branching."""

import argparse
import contextlib
import re
from dataclasses import dataclass

from envwire.cli.opening import add_environment_flags, open_envs
from envwire.env import Env
from envwire.errors import EnvwireError
from envwire.state import State, StepResult

_HELP = """Type an action, or:
  /undo       go back one step
  /branch N   go to state N; the next action branches from it
  /tree       show all states
  /quit       leave (// sends an action that starts with /)"""
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id, or with --address a served name")
    parser.add_argument("--task", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    add_environment_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` line editing)
    with open_envs(arguments, [arguments.id]) as [env], contextlib.suppress(EOFError):
        game = _Game(env, env.reset(arguments.task, arguments.seed))
        while (line := input(f"[{game.current}] > ")).strip() != "/quit":
            try:
                game.take(line)
            except EnvwireError as error:
                _show(f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class _Node:
    state: State
    parent: int = 0
    action: str = ""
    total: float = 0.0


class _Game:
    """A numbered tree of states."""

    def __init__(self, env: Env, start: State) -> None:
        self._env, self._nodes, self.current = env, [_Node(start)], 0
        _show(f"{_HELP}\n\n{start.observation.text}")

    def take(self, line: str) -> None:
        if not line.startswith("/") or line.startswith("//"):
            self._step(line.removeprefix("/"))
            return
        match line.split():
            case ["/undo"]:
                self._go_to(self._nodes[self.current].parent)
            case ["/branch", number] if number in map(str, range(len(self._nodes))):
                self._go_to(int(number))
            case ["/tree"]:
                self._show_tree()
            case _:
                _show(_HELP)

    def _step(self, action: str) -> None:
        node = self._nodes[self.current]
        result = self._env.step(node.state, action)
        self._nodes.append(_Node(result.next_state, self.current, action, node.total + result.rewards.total))
        self._go_to(len(self._nodes) - 1)
        _show(_verdict(result))

    def _go_to(self, number: int) -> None:
        self.current = number
        _show(self._nodes[number].state.observation.text)

    def _show_tree(self) -> None:
        pending = [0]
        while pending:
            number = pending.pop()
            node = self._nodes[number]
            indent, here = "  " * node.state.metadata.step, " <- here" * (number == self.current)
            _show(f"{indent}[{number}] {node.action or 'start'}  return {node.total:g}{here}")
            children = range(len(self._nodes) - 1, number, -1)
            pending += [child for child in children if self._nodes[child].parent == number]


def _verdict(result: StepResult) -> str:
    scored = (signal for signal in result.rewards.signals if signal.reward is not None)
    signals = ", ".join(f"{signal.name} {signal.reward:g}" for signal in scored)
    lines = [f"reward {result.rewards.total:g}" + (f" ({signals})" if signals else "")]
    lines += result.rewards.feedback_texts()
    if result.done:
        outcome = {True: " in success", False: " in failure", None: ""}[result.success]
        lines.append(f"The episode {'ended' if result.terminated else 'was cut short'}{outcome}. /undo goes back.")
    return "\n".join(lines)


def _show(text: str) -> None:
    """Print an environment's text without letting it steer the terminal."""
    print(_CONTROL_CHARACTERS.sub("", text))
