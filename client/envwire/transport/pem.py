"""Reads TLS files for client and server. gRPC takes any bytes, and would fail later without saying why."""

import ssl
from pathlib import Path

from envwire.errors import InvalidRequest


def read_authority(path: str) -> bytes:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError as error:
        raise InvalidRequest(f"cannot use {path} as a certificate authority in PEM: {error.strerror}") from None
    return Path(path).read_bytes()


def read_identity(cert: str, key: str) -> tuple[bytes, bytes]:
    """The private key and the certificate chain, in gRPC's order."""
    if not (cert and key):
        raise InvalidRequest("TLS needs a certificate and its private key: give both")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise InvalidRequest(
            f"cannot use {cert} and {key} as a certificate and its unencrypted key in PEM: {error.strerror}"
        ) from None
    return Path(key).read_bytes(), Path(cert).read_bytes()
