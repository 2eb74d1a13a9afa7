"""Serve environments over gRPC."""

import argparse
import contextlib
import math
import os
import shlex
import sys
from pathlib import Path

from envwire import local
from envwire.cli.arguments import add_options
from envwire.cli.runtime import add_runtime, pool_settings

_TLS_FILES = {
    "cert": "the server's certificate chain in PEM, which turns TLS on",
    "key": "its private key",
    "client_ca": "admit only callers with a certificate from this authority",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="such as gymnasium/FrozenLake-v1")
    parser.add_argument("--config", metavar="FILE", type=Path, help="a TOML catalogue")
    parser.add_argument("--listen", metavar="HOST:PORT", help="default 127.0.0.1:50051; port 0 takes a free one")
    parser.add_argument("--workers", metavar="N", type=int, help="processes in each pool")
    parser.add_argument("--timeout", metavar="SECONDS", type=float, help="for one reset or step")
    parser.add_argument(
        "--grace",
        metavar="SECONDS",
        type=_seconds,
        default=os.environ.get("ENVWIRE_GRACE") or "25",
        help="how long SIGTERM waits for running calls and leases (default $ENVWIRE_GRACE, or else 25)",
    )
    parser.add_argument(
        "--reveal",
        action="store_true",
        help="let callers open seals, and show what environments print and raise",
    )
    parser.add_argument("--metrics", metavar="HOST:PORT", help="serve Prometheus metrics there")
    parser.add_argument("--log-format", choices=["text", "json"], default="text", help="of standard error")
    add_options(parser)
    add_runtime(parser)
    tls = parser.add_argument_group("TLS")
    for name, meaning in _TLS_FILES.items():
        flag, variable = f"--tls-{name.replace('_', '-')}", f"ENVWIRE_TLS_{name.upper()}"
        tls.add_argument(flag, metavar="FILE", default=os.environ.get(variable, ""), help=f"{meaning} (${variable})")


def run(arguments: argparse.Namespace) -> None:
    local.serve(
        arguments.ids,
        _announce if arguments.log_format == "json" else _announce_with_example,
        tls={name: getattr(arguments, f"tls_{name}") for name in _TLS_FILES},
        grace=arguments.grace,
        metrics=arguments.metrics,
        log_format=arguments.log_format,
        options=dict(arguments.options),
        catalogue=arguments.config,
        listen=arguments.listen,
        workers=arguments.workers,
        timeout=arguments.timeout,
        reveal=arguments.reveal,
        pool_settings=pool_settings(arguments),
    )


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _announce(address: str, names: list[str]) -> None:
    print(f"listening on {address}", flush=True)


def _announce_with_example(address: str, names: list[str]) -> None:
    _announce(address, names)
    example = f"""
Serving {", ".join(names)}. To step one, paste this into another terminal:

{shlex.quote(sys.executable)} - <<'END'
import envwire
env = envwire.Client({address!r}).env({names[0]!r})
state = env.reset(task=0, seed=1)
print(state.observation.text)
result = env.step(state, "1")
print(result.next_state.observation.text, result.rewards.total, result.done)
END
"""
    print(example, file=sys.stderr, flush=True)
