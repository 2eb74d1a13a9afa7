"""Run in a network namespace of its own: drops one replica's packets, and prints how long its calls then take."""

import subprocess
import sys
import time

from envwire import Client
from tests.fleet.support import Load, balancer, port_of, program, replicas

if __name__ == "__main__":
    links = subprocess.check_output([program("ip"), "-oneline", "link", "show", "up"])
    assert not links, "this changes the firewall, so it runs only under `unshare --net`"
    subprocess.check_call([program("ip"), "link", "set", "lo", "up"])
    with replicas(3) as servers, balancer(sys.argv[1], servers) as address, Client(address) as client:
        load, port = Load(client.env("trail"), 60), port_of(servers[0].address)
        load.play_round()
        assert port in load.ports
        for side in ("--sport", "--dport"):
            subprocess.check_call([program("iptables"), "-A", "INPUT", "-p", "tcp", side, str(port), "-j", "DROP"])
        began = time.monotonic()
        load.play_round()
        print(f"{time.monotonic() - began:.1f} s")
        assert port not in load.ports
