"""Starts a Slurm cluster of one node, and runs deploy/slurm on it. It runs in namespaces of its own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from envwire import Client
from tests.fleet.support import TRAIL, Load, port_of, program
from tests.support import ROOT, eventually

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MessageTimeout=60
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=32768
PartitionName=all Nodes=ALL Default=YES
"""


def start_cluster(folder):
    socket.sethostname("localhost")
    subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
    # Slurm resolves no name on a machine whose only address is 127.0.0.1.
    subprocess.run([program("ip"), "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    (config := folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    os.environ["SLURM_CONF"] = str(config)
    for daemon in ("slurmctld", "slurmd"):
        subprocess.Popen([program(daemon), "-D"])
    eventually(lambda: subprocess.run(["sinfo", "-ho", "%t"], capture_output=True).stdout == b"idle\n", 120)


def submit(*arguments):
    command = ["sbatch", "--parsable", ROOT / "deploy/slurm/envwire.sbatch", *arguments]
    return subprocess.check_output(command, text=True).strip()


def has_ended(job):
    return not subprocess.check_output(["squeue", "-hj", job])


def main(folder):
    os.chdir(folder)
    os.environ["ENVWIRE_TOKEN"] = "the-token"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    start_cluster(folder)

    job = submit(TRAIL, "--workers=1", "-o", "length=4")
    file = folder / f"envwire-{job}.address"
    eventually(file.exists, 120)
    ports = set(map(port_of, file.read_text().split(",")))
    assert len(ports) == 2
    with Client(file.read_text(), retry_seconds=180) as client:
        load = Load(client.env(TRAIL), 20)
        with load.in_background() as until:
            until(lambda: len(load.steps) == 2)
            listeners = [each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
            psutil.Process(next(each.pid for each in listeners if each.laddr.port in ports)).kill()
            until(lambda: len(load.steps) == 3 and set(load.ports) == ports)
    subprocess.run(["scancel", job], check=True)
    eventually(lambda: has_ended(job), 120)
    assert not file.exists()

    job = submit("no_such/environment")
    eventually(lambda: has_ended(job), 120)
    assert "unknown adapter 'no_such'" in (folder / f"slurm-{job}.out").read_text()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
