"""The limits that client and server agree on. docs/reliability.md lists them."""

from envwire.errors import InvalidRequest

MIB = 2**20

ACTION_BYTES = 16 * MIB
HIDDEN_BYTES = 16 * MIB
RESULT_BYTES = 64 * MIB
HISTORY_BYTES = 256 * MIB
EPISODE_STEPS = 100_000
EPISODE_ID_CHARACTERS = 128
MESSAGE_BYTES = 384 * MIB  # Room for a whole history beside an action and a result.
COUNTED_HISTORY_BYTES = 8 * MIB  # The most that a history counts in a window, so that a long one stalls no stream.


def check_action_size(size: int) -> None:
    if size > ACTION_BYTES:
        raise InvalidRequest(f"the action has {size:,} bytes; the limit is {ACTION_BYTES // MIB} MiB")
