"""Play an environment in the terminal, with undo and branching."""

import argparse
import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from envwire.cli.opening import add_environment_flags, open_envs
from envwire.conversation import Action, Observation, ToolCall, environment_messages
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.state import State, StepResult

_HELP = """Type an action, or:
  /call TOOL {"name": "value"}   call a tool
  /undo                          go back one step
  /branch N                      go to state N; the next action branches from it
  /tree                          show all states
  /quit                          leave (// sends an action that starts with /)"""
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id, or with --address a served name")
    parser.add_argument("--task", metavar="N", type=int, default=0, help="which problem to play (default: 0)")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="for the episode's chance (default: 0)")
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
    children: list[int] = field(default_factory=list)


class _Game:
    """A numbered tree of states."""

    def __init__(self, env: Env, start: State) -> None:
        self._env, self._nodes, self.current = env, [_Node(start)], 0
        _show(f"{_HELP}\n")
        for tool in start.observation.tools:
            summary = tool.description.partition("\n\n")[0]
            _show(f"tool {tool.name}({', '.join(tool.parameters.get('properties', ()))}): {summary}")
        self._go_to(0)

    def take(self, line: str) -> None:
        if not line.startswith("/") or line.startswith("//"):
            self._step(line.removeprefix("/"), line.removeprefix("/"))
            return
        match line.split(maxsplit=2):
            case ["/call", name, *given]:
                call = ToolCall(f"call_{len(self._nodes)}", name, _object(*given))
                self._step(Action(tool_calls=(call,)), line)
            case ["/undo"]:
                self._go_to(self._nodes[self.current].parent)
            case ["/branch", number] if number in map(str, range(len(self._nodes))):
                self._go_to(int(number))
            case ["/branch", *_]:
                _show(f"/branch takes a state's number, from 0 to {len(self._nodes) - 1}. /tree shows them.")
            case ["/tree"]:
                self._show_tree()
            case _:
                _show(_HELP)

    def _step(self, action: str | Action, label: str) -> None:
        node = self._nodes[self.current]
        if node.state.metadata.is_terminal:
            _show("The episode is over. /undo goes back, and /branch 0 starts again.")
            return
        result = self._env.step(node.state, action)
        node.children.append(len(self._nodes))
        self._nodes.append(_Node(result.next_state, self.current, label, node.total + result.rewards.total))
        self._go_to(node.children[-1])
        _show(_verdict(result))

    def _go_to(self, number: int) -> None:
        self.current = number
        _show_turn(self._nodes[number].state.observation)

    def _show_tree(self) -> None:
        """Only a fork indents, so that a long episode stays on the screen."""
        pending = [(0, "", "")]
        while pending:
            number, indent, mark = pending.pop()
            node, here = self._nodes[number], " <- here" * (number == self.current)
            _show(f"{indent}{mark}[{number}] {node.action if number else 'start'}  return {node.total:g}{here}")
            indent, mark = indent + " " * len(mark), "- " * (len(node.children) > 1)
            pending += [(child, indent, mark) for child in reversed(node.children)]


def _object(text: str = "{}") -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise InvalidRequest('a tool\'s arguments are a JSON object, as in {"name": "value"}')


def _show_turn(observation: Observation) -> None:
    """All that a model would be given, with a system prompt and tools' results."""
    for message in environment_messages(observation):
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "\n".join(part.get("text", "(an image)") for part in content)
        _show(text if message["role"] == "user" else f"{message['role']}: {text}")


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
