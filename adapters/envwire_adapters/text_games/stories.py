"""Story files, and a Z-machine interpreter that a model's text cannot crash, hang or escape."""

import ctypes
import hashlib
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from envwire import InvalidRequest
from envwire_adapters.text_games.game import Refused

# These commands use files, or state that no snapshot holds.
_OUTSIDE_THE_STORY = ("save", "restore", "restart", "undo", "script", "transcript")
_OF_INFORM = ("recording", "replay")
# These are meant for TextWorld's wrappers. They print the whole world, or hide the score.
_OF_TEXTWORLD = ("tw", "print", "restrict")
_WORD = re.compile(r"[a-z]+")
_TOKEN = re.compile(r'[.,"]|[^.," ]+')
_MOST_TOKENS = 15  # Games made with Inform 6 may claim room for 64. More than these overwrite their memory.

# Instructions, by their place in Frotz's tables of handlers. Each `FrotzEnv` has a copy of the library to itself.
_NOTHING, _QUIT = ("op0_opcodes", 0x04), ("op0_opcodes", 0x0A)
_ILLEGAL, _READ, _INPUT_STREAM = ("var_opcodes", 0x00), ("var_opcodes", 0x24), ("var_opcodes", 0x34)
_SAVE = ("op0_opcodes", 0x05), ("ext_opcodes", 0x00)
_RESTORE = ("op0_opcodes", 0x06), ("ext_opcodes", 0x01)
_RESTORE_UNDO = ("ext_opcodes", 0x0A)
_AWAITS_KEY = 246

_LONGEST_LINE = 190  # Frotz's own buffer has 200 bytes.
_HEADER_BYTES = 64


class Story(NamedTuple):
    path: Path
    version: int
    checksum: str


class _Settings(ctypes.Structure):
    """Frotz's `f_setup`, as far as it is needed."""

    _fields_ = (
        ("numbers", ctypes.c_int * 15),
        ("story_names", ctypes.c_void_p * 3),
        ("transcript_name", ctypes.POINTER(ctypes.c_char)),
        ("recording_name", ctypes.POINTER(ctypes.c_char)),
        ("other_names", ctypes.c_void_p * 8),
        ("restore_mode", ctypes.c_int),
    )


def find_stories(name: str | Path) -> list[Story]:
    """A story file, or all in a folder and below it, in an order that is the same on every machine."""
    place = Path(name).expanduser().absolute()
    paths = [place] if place.is_file() else sorted(place.rglob("*.z[1-8]"), key=lambda path: path.parts)
    if not paths:
        raise InvalidRequest(f"there is no story file at {place}: name a .z3, .z5 or .z8 file, or a folder of them")
    return [_read_story(path) for path in paths]


def _read_story(path: Path) -> Story:
    # Frotz ends the process over a file that has no suffix, is cut short or is of another kind.
    if not path.suffix:
        raise InvalidRequest(f"Jericho cannot load {path}: end its name with a suffix, such as .z5")
    content = path.read_bytes()
    version = content[0] if len(content) >= _HEADER_BYTES else 0
    length = int.from_bytes(content[26:28], "big") * (2 if version <= 3 else 4 if version <= 5 else 8)
    if not 1 <= version <= 8 or length > len(content):
        raise InvalidRequest(f"{path} is not a whole Z-machine story file: fetch or compile it again")
    return Story(path, version, hashlib.sha256(content).hexdigest())


def is_named_for_textworld(story: Story) -> bool:
    """Jericho goes by the name: it then reads the score, and leaves the status line out of the text."""
    return story.path.name.startswith("tw-")


def interpreter_seed(seed: int) -> int:
    """Frotz takes a C int, and reads the clock for 0."""
    return seed % 2**31 or 2**31 - 1


class Guard:
    """Stands between a model and one `jericho.FrotzEnv`. Make it after the reset, which would undo some of its work."""

    def __init__(self, frotz: Any, story: Story, *, is_textworld: bool) -> None:
        self._frotz, self._library = frotz, frotz.frotz_lib
        self._letters = 6 if story.version <= 3 else 9  # A game reads no more of a word.
        forbidden = _OUTSIDE_THE_STORY + _OF_INFORM * (story.version >= 5) + _OF_TEXTWORLD * is_textworld
        self._forbidden = {word[: self._letters] for word in forbidden}
        self._counts_tokens = story.version >= 5 and not is_textworld
        # Whatever word or menu leads to one of these, the game halts. Jericho itself would run on past a quit.
        for opcode in (_QUIT, _RESTORE_UNDO, _INPUT_STREAM, *_SAVE, *_RESTORE):
            self._handler(opcode).value = self._handler(_ILLEGAL).value
        # Whatever word starts a transcript or a recording, its file has an empty name and so cannot be opened.
        settings = _Settings.in_dll(self._library, "f_setup")
        settings.transcript_name[0] = settings.recording_name[0] = b"\0"
        settings.restore_mode = 2  # With 0 the player's line would be the name, and 1 also restores a game.

    def admit(self, command: str) -> str:
        """What to type for this line of printable ASCII. Raises `Refused`."""
        if self._library.get_opcode() == _AWAITS_KEY:  # Frotz would keep the other keys for later turns.
            command = command[:1]
        elif len(command) > (room := self._room()):
            raise Refused(f"Nothing happens. A command has at most {room} characters.")
        if self._counts_tokens and len(_TOKEN.findall(command)) > _MOST_TOKENS:
            raise Refused(f"Nothing happens. A command has at most {_MOST_TOKENS} words and punctuation marks.")
        words = {word[: self._letters] for word in _WORD.findall(command.lower())}
        # A backslash speaks to Frotz itself, and a hash begins Infocom's debugging commands.
        if "\\" in command or "#" in command or words & self._forbidden:
            raise Refused("Nothing happens. That command is not available here.")
        return command

    def digest(self) -> object:
        memory, *_, generator, _ = self._frotz.get_state()
        return zlib.crc32(memory), [int(number) for number in generator]

    def _room(self) -> int:
        """The size of the game's input buffer. Frotz would write a longer line over the game's other memory."""
        state, read = self._frotz.get_state(), self._handler(_READ)
        real, read.value = read.value, self._handler(_NOTHING).value
        self._library.zstep()  # All that the waiting instruction now does is to fetch the buffer's address.
        address = ctypes.c_uint16.in_dll(self._library, "zargs").value
        read.value = real
        self._frotz.set_state(state)
        return min(int(state[0][address]) - 1, _LONGEST_LINE)

    def _handler(self, opcode: tuple[str, int]) -> ctypes.c_void_p:
        table, place = opcode
        start = ctypes.addressof(ctypes.c_void_p.in_dll(self._library, table))
        return ctypes.c_void_p.from_address(start + place * ctypes.sizeof(ctypes.c_void_p))
