import os
import subprocess
import sys

import pytest

from tests.fleet.support import program
from tests.support import ROOT

pytestmark = pytest.mark.integration


def test_shellcheck_finds_nothing():
    subprocess.run([program("shellcheck"), ROOT / "deploy/slurm/envwire.sbatch"], check=True)


@pytest.mark.timeout(600)
def test_a_job_serves_on_real_slurm(tmp_path):
    for needed in ("slurmctld", "slurmd", "sbatch", "ip"):
        program(needed)
    if os.geteuid() != 0:
        pytest.skip("needs root")
    # Nothing outside can reach its daemons, and they all end with it.
    isolated = [program("unshare"), "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    subprocess.run([*isolated, sys.executable, "-m", "tests.deploy.on_slurm", tmp_path], cwd=ROOT, check=True)
