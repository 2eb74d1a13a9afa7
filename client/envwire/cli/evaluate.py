"""Evaluate a model on environments. The same command resumes a run that was interrupted."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from envwire import agents, hints
from envwire.cli.arguments import name_and_value
from envwire.cli.opening import add_environment_flags, open_envs
from envwire.cli.runtime import pool_settings
from envwire.errors import InvalidRequest

if TYPE_CHECKING:
    from envwire.agents.endpoint import EndpointPolicy
    from envwire.evaluation.summary import Summary


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ids", metavar="ID", nargs="+", help="an id, or with --address a served name")
    add("--out", metavar="DIR", required=True, help="the folder that holds the run")
    add("--tasks", metavar="N", type=int, help="play only the first N tasks")
    add("--samples", metavar="K", type=int, default=1, help="rollouts for each task (default: 1)")
    add("--seed", type=int, default=0, help="the environments' seed (default: 0)")
    add("--concurrency", metavar="N", type=int, default=32, help="rollouts at once (default: %(default)s)")
    add_environment_flags(parser)

    add = parser.add_argument_group("the model").add_argument
    add("--model", metavar="NAME", required=True, help="its name on that server")
    add("--base-url", metavar="URL", help="such as http://localhost:8000/v1 (default: the vendor's own)")
    add("--same-model", action="store_true", help="resume although --base-url has changed")
    add("--api", choices=["openai", "anthropic"], default="openai", help="(default: openai)")
    add("--api-key-env", metavar="NAME", help="the variable that holds the key, where the server needs one")
    add("--temperature", type=float, help="(default: the server's)")
    add("--max-tokens", metavar="N", type=int, help="for one reply")
    add("--param", metavar="NAME=VALUE", type=name_and_value, action="append", default=[], help="such as top_p=0.9")
    add("--text-tools", action="store_true", help="describe tools in the prompt, for a server without tool calls")
    add("--retries", metavar="N", type=int, default=8, help="for each request (default: %(default)s)")

    add = parser.add_argument_group("each rollout").add_argument
    add("--system-prompt", metavar="TEXT", help="goes before the environment's opening")
    add("--last-turns", metavar="N", type=int, help="show the model only the opening and the last N exchanges")
    add("--drop-reasoning", action="store_true", help="leave reasoning out of earlier replies")
    add("--max-steps", metavar="N", type=int, help="end it here, if the environment has not")
    add("--max-rollout-tokens", metavar="N", type=int, help="for all its replies together")
    add("--timeout", metavar="SECONDS", type=float, help="a rollout ends here, or fails if one step took much of it")


def run(arguments: argparse.Namespace) -> None:
    try:
        from envwire.evaluation.records import Settings
        from envwire.evaluation.running import evaluate
        from envwire.evaluation.terminal import ProgressBar
        from envwire.evaluation.trust import trust
    except ImportError as error:
        raise hints.install("eval", error) from None
    given = {"temperature": arguments.temperature, "max_tokens": arguments.max_tokens}
    sampling = {name: value for name, value in given.items() if value is not None} | dict(arguments.param)
    policy = _policy(arguments, sampling)
    settings = Settings(
        model=arguments.model,
        api=arguments.api,
        base_url=policy.base_url,
        samples=arguments.samples,
        seed=arguments.seed,
        sampling=sampling,
        text_tools=arguments.text_tools,
        system_prompt=arguments.system_prompt,
        last_turns=arguments.last_turns,
        keep_reasoning=not arguments.drop_reasoning,
        max_steps=arguments.max_steps,
        max_rollout_tokens=arguments.max_rollout_tokens,
        timeout=arguments.timeout,
    )
    options = None if arguments.address else dict(arguments.options)
    with open_envs(arguments, arguments.ids, unattended=True) as envs, ProgressBar() as progress:
        if options is not None:
            for env in envs:
                trust(env.spec.name, options, pool_settings(arguments))
        summaries = evaluate(
            envs,
            policy,
            settings,
            arguments.out,
            tasks=arguments.tasks,
            options=options,
            concurrency=arguments.concurrency,
            same_model=arguments.same_model,
            progress=progress,
        )
    conclude(summaries, "The same command tries them again")
    print(f"\nTo read the transcripts: envwire report {shlex.quote(arguments.out)}", file=sys.stderr)


def conclude(summaries: Sequence[Summary], advice: str) -> None:
    from envwire.evaluation.terminal import describe

    print(describe(summaries))
    if failed := sum(summary.failed for summary in summaries):
        sys.exit(f"envwire: {failed:,} of the samples failed. {advice}")


def _policy(arguments: argparse.Namespace, sampling: dict[str, Any]) -> EndpointPolicy:
    key = None
    if arguments.api_key_env and not (key := os.environ.get(arguments.api_key_env)):
        raise InvalidRequest("--api-key-env takes the name of a variable that is set")  # It may be a key: no echo.
    if own := sampling.keys() & {"model", "base_url", "api_key", "retries", "timeout"}:
        raise InvalidRequest(f"--param cannot set {own.pop()}; see --help for its flag")
    kind = agents.AnthropicPolicy if arguments.api == "anthropic" else agents.OpenAIPolicy
    return kind(arguments.model, arguments.base_url, api_key=key, retries=arguments.retries, **sampling)
