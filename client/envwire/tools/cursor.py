"""A position in a model's text, and the ways to move it. It only moves forward, which keeps parsing linear."""

from __future__ import annotations

import re
from functools import cached_property

MAX_DEPTH = 64

REASONING_TAGS = r"(?i:think|thinking|thought|reasoning)"
REASONING_MARK = rf"</?{REASONING_TAGS}>|\[/?THINK\]"
REASONING_END = re.compile(rf"</{REASONING_TAGS}>|\[/THINK\]")
# What begins or ends a call or a message in any format. A broken call reaches no further than the next of these.
MARK = re.compile(
    r"</?tool_call>|<function=|</function>|</?function_calls>|<\|\w{1,32}\|>|\[TOOL_CALLS\]"
    r"|<\uff5ctool\u2581call|</?\uff5cDSML\uff5c ?(?:invoke|\w{0,9}calls)|" + REASONING_MARK
)


def _tokens(string: str) -> re.Pattern[str]:
    """Marks, brackets and strings. A string `fits` if what follows it may follow a string."""
    return re.compile(
        rf"(?=[<\[\](){{}}\"'])(?:(?P<mark>{MARK.pattern})|(?P<open>[\[{{(])|(?P<close>[\]}})])"
        rf"|(?P<string>{string})(?P<fits>(?=\s*[,:\]}})]))?)",
        re.DOTALL,
    )


# These are for `Cursor.masked`. A string that is never closed runs to the end.
JSON_STRING = r'"[^"]*"?'
PYTHON_STRING = rf"""\"{{3}}.*?(?:\"{{3}}|\Z)|'{{3}}.*?(?:'{{3}}|\Z)|{JSON_STRING}|'[^']*'?"""
JSON_TOKENS, PYTHON_TOKENS = _tokens(JSON_STRING), _tokens(PYTHON_STRING)


class Unreadable(ValueError):
    """Why a call cannot be read, in words for the model that wrote it."""


class TooDeep(Unreadable):
    def __init__(self) -> None:
        super().__init__(f"its values are nested more than {MAX_DEPTH} deep")


class Cursor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.has_reasoned = False

    @cached_property
    def masked(self) -> str:
        """The text with escaped quotes blanked out, so that a string simply runs to the next quote."""
        return self.text.replace("\\\\", "__").replace('\\"', "__").replace("\\'", "__")

    def sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.at)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def expect(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        raise Unreadable(f"expected {what}")

    def take_until(self, pattern: re.Pattern[str]) -> str:
        """The text before the next match, or all that is left."""
        start, found = self.at, pattern.search(self.text, self.at)
        self.at = found.start() if found else len(self.text)
        return self.text[start : self.at]

    def take_string(self, pattern: re.Pattern[str]) -> str | None:
        """The quoted string at the cursor, as it is written."""
        if not (found := pattern.match(self.masked, self.at)):
            return None
        self.at = found.end()
        return self.text[found.start() : self.at]

    def take_brackets(self, tokens: re.Pattern[str]) -> str:
        """The text from the bracket at the cursor to the one that closes it."""
        start, depth, deepest = self.at, 0, 0
        for token in tokens.finditer(self.masked, start):
            kind = token.lastgroup
            if kind == "open":
                depth += 1
                deepest = max(deepest, depth)
            elif kind == "close":
                depth -= 1
                if depth == 0:
                    self.at = token.end()
                    if deepest > MAX_DEPTH:
                        raise TooDeep
                    return self.text[start : self.at]
            elif kind == "mark":
                self.at = token.start()
                raise Unreadable("a bracket is not closed")
            elif kind == "string" and token.end() == len(self.text):
                self.pass_rest(token.start())  # It was cut off, and a call that it quotes must not run.
                raise Unreadable("a string is not closed")
            elif kind == "string" and (mark := MARK.search(self.text, *token.span())):
                # It does not fit, so its last quote is borrowed from the next call.
                self.at = mark.start()
                raise Unreadable("a string is not closed, or holds a quote that is not escaped")
        self.at = len(self.text)
        raise Unreadable("the text ends before its brackets are closed")

    def pass_rest(self, start: int) -> None:
        """Give up on all after `start`, or only on the rest of reasoning that the chat template opened."""
        end = None if self.has_reasoned else REASONING_END.search(self.text, start)
        self.at = end.start() if end else len(self.text)
