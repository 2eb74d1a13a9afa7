"""`python -m tests.sweep [ADAPTER | ID ...]`: `envwire check` on every environment that loads with no download.

Each adapter runs in its own interpreter: its suite's, if it has one. Verdicts are kept in .tools/sweep, so a
sweep that was stopped goes on where it was. Failures, and ids that are named, are always checked again.
"""

import argparse
import collections
import contextlib
import gc
import importlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil

from envwire import EnvwireError, InvalidRequest, testing
from envwire_server.launching import worker_variables
from envwire_server.pool.child import Local
from envwire_server.probe import handle
from envwire_server.probe.main import main as run_probe

ROOT = Path(__file__).parent.parent
LEDGERS = ROOT / ".tools/sweep"
ADAPTERS = ("reasoning_gym", "gymnasium", "minigrid", "gem", "textarena")
HANG_SECONDS = 120  # On the clock, and the machine may be busy.
_GAME = re.compile(r"\w+/(?:MiniGrid-|BabyAI-)?(?:(?![SN]\d)[^-])*")


class ForkedProbe(psutil.Process):
    """Stands in for the checker's `spawn`. Importing a library twice for each id would cost more than the checks."""

    refusal, memory, kill = Local.refusal, Local.memory, Local.kill

    def __init__(self, place, module, descriptors, output):
        pid = os.fork()
        if pid == 0:
            try:
                self._become_probe(descriptors)
            finally:
                os._exit(1)
        super().__init__(pid)
        self._inspector = psutil.Process(pid)

    def poll(self):
        with contextlib.suppress(psutil.TimeoutExpired):
            return self.wait(0)

    @staticmethod
    def _become_probe(descriptors):
        os.setsid()
        gc.freeze()  # Or the parent's garbage would close descriptors that have been used again.
        null = os.open(os.devnull, os.O_RDWR)
        for standard in range(3):
            os.dup2(null, standard)
        for inherited in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, *descriptors}:
            with contextlib.suppress(OSError):
                os.close(inherited)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()  # Or two probes would agree on what they draw without a seed.
        sys.argv[1:] = map(str, descriptors)
        run_probe()


def check(id, **options):
    try:
        with mock.patch.object(handle, "spawn", ForkedProbe):
            report = testing.check(id, check_timeout=HANG_SECONDS, **options)
    except EnvwireError as error:
        reason = str(error).removeprefix(f"cannot load {id}: ")
        if "set opponent to" in reason and not options:
            return check(id, opponent="tests.suites.textarena.players:imitator")
        return "refused" if isinstance(error, InvalidRequest) else "failed", reason
    return "passed" if report.passed else "failed", " | ".join(map(str, report.failures))


def by_game(ids):
    games = collections.defaultdict(list)
    for id in ids:
        games[_GAME.match(id)[0]].append(id)
    return games


def sweep(adapter, named, arguments):
    """Runs in the adapter's interpreter. Returns whether nothing failed."""
    ids = [f"{adapter}/{name}" for name in sorted(importlib.import_module(f"envwire_adapters.{adapter}").names())]
    ledger = LEDGERS / f"{adapter}.jsonl"
    ledger.touch()
    verdicts = {id: (status, reason) for id, status, reason in map(json.loads, ledger.read_text().splitlines())}
    firsts = [variants[0] for variants in by_game(ids).values()]
    wanted = firsts if arguments.one_each else dict.fromkeys([*firsts, *ids])
    pending = [id for id in wanted if id not in verdicts or verdicts[id][0] == "failed"]
    for id in named or sorted(pending, key=verdicts.__contains__):
        if re.search(arguments.skip, id):
            continue
        began = time.monotonic()
        verdicts[id] = status, reason = check(id)
        with ledger.open("a") as file:
            print(json.dumps([id, status, reason]), file=file)
        print(f"{status:<8}{id} ({time.monotonic() - began:.0f} s) {reason}", flush=True)
    verdicts = {id: verdicts[id] for id in named or ids if id in verdicts}
    summarise(adapter, named or ids, verdicts)
    return all(status != "failed" for status, _ in verdicts.values())


def summarise(adapter, ids, verdicts):
    counts = collections.Counter(status for status, _ in verdicts.values())
    print(
        f"\n{adapter}: {counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed, "
        f"{len(ids) - len(verdicts)} not checked; {len(by_game(verdicts))} of {len(by_game(ids))} games covered"
    )
    reasons = collections.defaultdict(list)
    for id, (status, reason) in verdicts.items():
        if status != "passed":
            reasons[status, reason.replace(id.partition("/")[2], "it")].append(id)
    for (status, reason), alike in sorted(reasons.items()):
        games = ", ".join(game.partition("/")[2] for game in by_game(alike))
        print(f"  {len(alike)} {status} ({games}): {reason}")


def interpreter_for(adapter):
    if not (ROOT / "tests/suites" / adapter).exists():
        return sys.executable
    python = ROOT / ".tools/suites" / adapter / "bin/python"
    if not python.exists():
        sys.exit(f"{adapter} has an environment of its own: run `make .tools/suites/{adapter}/.installed` first")
    return python


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.sweep", description=__doc__)
    parser.add_argument("targets", nargs="*", default=ADAPTERS, metavar="ADAPTER | ID")
    parser.add_argument("--one-each", action="store_true", help="check only the first id of each game")
    parser.add_argument("--skip", default="$^", metavar="REGEX", help="ids to leave for later; '.' only counts")
    parser.add_argument("--fresh", action="store_true", help="forget earlier verdicts, as is due after a change")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    LEDGERS.mkdir(parents=True, exist_ok=True)
    flags = ["--one-each"] * arguments.one_each + [f"--skip={arguments.skip}"]
    passed = True
    for adapter in dict.fromkeys(target.partition("/")[0] for target in arguments.targets):
        named = [target for target in arguments.targets if target.startswith(f"{adapter}/")]
        if arguments.fresh:
            (LEDGERS / f"{adapter}.jsonl").unlink(missing_ok=True)
        if arguments.here:
            passed &= sweep(adapter, named, arguments)
        else:
            command = [interpreter_for(adapter), "-m", "tests.sweep", "--here", *flags, *(named or [adapter])]
            variables = worker_variables() | {"HF_HUB_OFFLINE": "1"}
            passed &= subprocess.run(command, cwd=ROOT, env=variables).returncode == 0
    sys.exit(not passed)


if __name__ == "__main__":
    main()
