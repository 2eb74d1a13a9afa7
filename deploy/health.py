"""Exits with 0 while the replica in this container can serve.

It connects as any client does, so with TLS it needs the client's variables, such as ENVWIRE_TLS_CA.
"""

import sys

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from envwire import wire
from envwire.transport.channels import Dialler
from envwire.transport.settings import Credentials

ADDRESS = "127.0.0.1:50051"

with Dialler(Credentials(token="")).channel(grpc, ADDRESS) as channel:
    try:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=wire.SERVICE), 5)
    except grpc.RpcError as error:
        sys.exit(f"no answer from {ADDRESS}: {error.details()}")
if health.status != health.SERVING:
    sys.exit("the replica is draining, or none of its pools can start a worker")
