"""The master keys, and the keys that workers get from them."""

import contextlib
import hmac
import os
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envwire import InvalidRequest
from envwire_server.worker.assignment import SealKey
from envwire_server.worker.seal import KEY_ID_BYTES

MAKE_A_SECRET = "python -c 'import secrets; print(secrets.token_hex(32))'"
_SHORTEST = 32


def master_keys() -> list[bytes]:
    """Those in ENVWIRE_KEY, separated by commas, or else this user's own. The first one seals."""
    keys = [key.strip() for key in (os.environ.get("ENVWIRE_KEY") or _users_key()).split(",")]
    if any(len(key) < _SHORTEST for key in keys):
        raise InvalidRequest(
            f"each key in ENVWIRE_KEY (commas separate keys) needs {_SHORTEST} characters or more; "
            f"make one with: {MAKE_A_SECRET}"
        )
    return [os.fsencode(key) for key in keys]


def derive(masters: Sequence[bytes], adapter: str) -> list[SealKey]:
    return [
        SealKey(
            id=hmac.digest(master, b"envwire key id", "sha256")[:KEY_ID_BYTES],
            secret=hmac.digest(master, f"envwire seal {adapter}".encode(), "sha256"),
        )
        for master in masters
    ]


def _users_key() -> str:
    import platformdirs

    path = Path(platformdirs.user_state_dir("envwire"), "key")
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Linked into place whole, so that servers which start together agree on one key.
            with (
                tempfile.NamedTemporaryFile("w", dir=path.parent) as draft,
                contextlib.suppress(FileExistsError),
            ):
                print(secrets.token_hex(32), file=draft, flush=True)
                os.link(draft.name, path)
        return path.read_text()
    except OSError as error:
        raise InvalidRequest(f"cannot keep a key in {path} ({error.strerror}); set ENVWIRE_KEY instead") from None
