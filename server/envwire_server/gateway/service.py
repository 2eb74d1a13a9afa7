"""The gRPC service."""

import functools
import time
from typing import Any

import grpc

from envwire import wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway.router import Router
from envwire_server.gateway.stream import Stream
from envwire_server.gateway.unary import Context, Unary

_QUIET_SECONDS = 1.0


class Service:
    def __init__(self, router: Router) -> None:
        self.replica = pb.Replica()
        self._router, self._unary = router, Unary(router, self.replica)
        self._streams: set[Stream] = set()
        self._is_reading, self._started = True, time.monotonic()

    @property
    def is_busy(self) -> bool:
        return bool(self._streams or self._unary.running)

    @property
    def gets_unary_calls(self) -> bool:
        return time.monotonic() - self._unary.last_call < _QUIET_SECONDS

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            method: grpc.unary_unary_rpc_method_handler(functools.partial(self._unary.handle, method))
            for method in Unary.METHODS
        }
        methods["GetStatus"] = grpc.unary_unary_rpc_method_handler(self._status)
        methods["Stream"] = grpc.stream_stream_rpc_method_handler(self._stream)
        return grpc.method_handlers_generic_handler(wire.SERVICE, methods)

    def announce_drain(self) -> None:
        self.replica.draining = True
        for stream in self._streams:
            stream.announce(self.replica)

    def stop_reading(self) -> None:
        self._is_reading = False
        for stream in self._streams:
            stream.stop_reading()

    async def _status(self, request: bytes, context: Context) -> bytes:
        return pb.GetStatusResponse(
            replica=self.replica,
            uptime_seconds=int(time.monotonic() - self._started),
            pools=[pool.status() for pool in self._router.pools],
            environments=self._router.environment_statuses(),
        ).SerializeToString()

    async def _stream(self, requests: object, context: Context) -> None:
        if not self._is_reading:
            return
        self._streams.add(stream := Stream(self._router, context))
        try:
            await stream.run(self.replica)
        finally:
            self._streams.remove(stream)
