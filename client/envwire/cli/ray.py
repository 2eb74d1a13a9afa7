"""Run replicas across a Ray cluster, until this command is stopped."""

import argparse
import signal
import sys

from envwire import ray
from envwire.cli.arguments import add_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="such as gymnasium/FrozenLake-v1")
    parser.add_argument("--config", metavar="FILE", help="a TOML catalogue, which every node can read")
    parser.add_argument("--replicas", metavar="N", type=int, help="default: one for each CPU node")
    parser.add_argument("--cpus", metavar="N", type=int, help="Ray's CPUs for each (default: half a node's, up to 8)")
    parser.add_argument("--workers", metavar="N", type=int, help="processes in each pool")
    parser.add_argument("--timeout", metavar="SECONDS", type=float, help="for one reset or step")
    parser.add_argument("--name", default=ray.DEFAULT_NAME, help="for envwire.ray.connect (default: %(default)s)")
    add_options(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in ("config", "replicas", "cpus", "workers", "timeout", "name")}
    with ray.serve(*arguments.ids, options=dict(arguments.options), **settings) as client:
        print(f"listening on {','.join(client.addresses())}", flush=True)
        print(f"From any job of the cluster: envwire.ray.connect({arguments.name!r})", file=sys.stderr, flush=True)
        while True:
            signal.pause()
