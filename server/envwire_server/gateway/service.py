"""The gRPC service."""

import functools
from typing import Any

import grpc

from envwire import wire
from envwire_server.gateway.router import Router
from envwire_server.gateway.stream import Stream
from envwire_server.gateway.unary import Context, Unary


class Service:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._streams: set[Stream] = set()

    def handler(self) -> grpc.GenericRpcHandler:
        unary = Unary(self._router)
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            method: grpc.unary_unary_rpc_method_handler(functools.partial(unary.handle, method))
            for method in Unary.METHODS
        }
        methods["Stream"] = grpc.stream_stream_rpc_method_handler(self._stream)
        return grpc.method_handlers_generic_handler(wire.SERVICE, methods)

    def drain(self) -> None:
        for stream in self._streams:
            stream.drain()

    async def _stream(self, requests: object, context: Context) -> None:
        self._streams.add(stream := Stream(self._router, context))
        try:
            await stream.run()
        finally:
            self._streams.remove(stream)
