"""How long a new interpreter takes to import envwire, and then to reach a first step with `make`."""

import subprocess
import sys

from benchmarks.trial import Stage, Tally

# A script of its own, because whatever the harness has imported would be left out of the time.
_SCRIPT = """
import sys, time
began = time.perf_counter()
import envwire
imported = time.perf_counter()
with envwire.make(sys.argv[1]) as env:
    env.step(env.reset(), "left")
    print(imported - began, time.perf_counter() - imported)
"""


def first_step(env_id: str, stage: Stage) -> Tally:
    command = [sys.executable, "-c", _SCRIPT, env_id]
    subprocess.check_output(command)  # Writes the bytecode.
    with stage.window():
        import_seconds, make_seconds = map(float, subprocess.check_output(command).split())
    return Tally(figures={"import_seconds": import_seconds, "make_seconds": make_seconds})
