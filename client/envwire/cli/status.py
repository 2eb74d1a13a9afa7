"""Show the health and traffic of every replica in a fleet."""

import argparse
import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta

from google.protobuf.json_format import MessageToDict

from envwire.cli.tables import print_table
from envwire.transport import likeness
from envwire.transport.settings import Credentials, Settings
from envwire.v1 import envwire_pb2 as pb

Statuses = Sequence[pb.GetStatusResponse]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "address",
        metavar="ADDRESS",
        nargs="?",
        default="127.0.0.1:50051",
        help="replicas with commas, dns:///NAME:PORT, or a balancer (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print each replica's whole status")


def run(arguments: argparse.Namespace) -> None:
    from envwire.transport.survey import survey

    statuses, errors = survey(Settings.parse(arguments.address, Credentials(), retry_seconds=0))
    if arguments.json:
        print(json.dumps([MessageToDict(status, preserving_proto_field_name=True) for status in statuses], indent=2))
    elif statuses:
        print_table(["REPLICA", "STATE", "UP", "WORKERS", "QUEUED", "CALLS", "ERRORS", "RESTARTS"], map(_row, statuses))
        print()
        print_table(["ENVIRONMENT", "REPLICAS", "CALLS", "CACHE HITS", "REPLAYED", "ERRORS"], _environments(statuses))
    if problems := [*map(str, errors), *_problems(statuses)]:
        sys.exit("\n".join(f"envwire: {problem}" for problem in problems))


def _row(status: pb.GetStatusResponse) -> list[object]:
    ready, wanted = sum(pool.ready_workers for pool in status.pools), sum(pool.workers for pool in status.pools)
    return [
        status.replica.name,
        "draining" if status.replica.draining else "serving" if ready == wanted else "degraded",
        timedelta(seconds=status.uptime_seconds),
        f"{ready}/{wanted}",
        sum(pool.queued_calls for pool in status.pools),
        sum(each.calls for each in status.environments),
        sum(sum(each.errors.values()) for each in status.environments),
        sum(pool.restarts for pool in status.pools),
    ]


def _environments(statuses: Statuses) -> Iterator[list[object]]:
    served = sorted((each for status in statuses for each in status.environments), key=lambda each: each.name)
    for name, group in itertools.groupby(served, lambda each: each.name):
        copies = list(group)
        hits, misses = sum(each.cache_hits for each in copies), sum(each.cache_misses for each in copies)
        errors = sum((Counter(dict(each.errors)) for each in copies), Counter[str]())
        yield [
            name,
            len(copies),
            sum(each.calls for each in copies),
            f"{hits / (hits + misses):.1%}" if hits + misses else "-",
            sum(each.replayed_steps for each in copies),
            ", ".join(f"{count} {kind}" for kind, count in errors.most_common()) or "-",
        ]


def _problems(statuses: Statuses) -> Iterator[str]:
    for status in statuses:
        yield from filter(None, [likeness.difference(statuses[0].replica, status.replica)])
        for pool in status.pools:
            if pool.failure:
                yield f"replica {status.replica.name} cannot start a worker of pool {pool.name!r}: {pool.failure}"
