"""What both drivers need to know about gRPC's channels."""

from typing import Any

import grpc

from envwire import limits, wire
from envwire.errors import EnvwireError, Unauthenticated, Unavailable

OPEN_SECONDS = 5.0

OPTIONS = (
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.max_send_message_length", limits.MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),  # Proxy variables would capture even localhost.
    ("grpc.enable_retries", 0),  # The dispatcher knows what is safe to retry.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)


def stream_opener(channel: grpc.Channel | grpc.aio.Channel) -> Any:
    """With no serialisers, frames pass as bytes."""
    return channel.stream_stream(f"/{wire.SERVICE}/Stream")


def stream_error(address: str, code: grpc.StatusCode | None, details: str | None) -> EnvwireError:
    """Why a stream ended. Only `Unavailable` is worth waiting out."""
    if code is grpc.StatusCode.UNAUTHENTICATED:
        return Unauthenticated(f"{address}: {details}")
    if code is grpc.StatusCode.UNIMPLEMENTED:
        return EnvwireError(f"{address} speaks gRPC, but is not an envwire server")
    reason = "timed out" if code is grpc.StatusCode.CANCELLED else details or "the server ended the stream"
    return Unavailable(f"no answer from {address}; is `envwire serve` running there? ({reason})")
