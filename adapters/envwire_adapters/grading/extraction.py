"""Finds the answer in a model's response. Everything here takes time linear in the response's length."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator

from envwire import RewardType, Signal

_REASONING_TAG = re.compile(r"<(/?)(think|thinking|thought|reasoning)>", re.IGNORECASE)
_OTHER_REASONING_TAGS = {
    "[THINK]": "<think>",  # Mistral's.
    "[/THINK]": "</think>",
    "<|channel|>analysis<|message|>": "<think>",  # Those of OpenAI's Harmony format.
    "<|channel|>final<|message|>": "</think>",
}
_ANSWER_TAG = re.compile(r"<(/?)(?:final_)?answer>", re.IGNORECASE)
_ACTION_MARK = re.compile(r"[Aa](?i:ction)(?:(?:(?<=<.{6})|(?<=</.{6}))(?=>)|(?<!\w.{6})(?=\**:))")
"""It looks behind only once it has the word, which makes the search several times faster."""
_MOST_MARKS = 1000
"""How many marks of one kind are tried, from the end. A flood of empty ones would hold a worker for seconds."""

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]")
_MATH_SPACING = re.compile(r"[\s$}]|\\[()\[\]]|\\q?quad|\\text\{|\b[a-z](?:_\{?\d\}?)? ?=")

_LINE_MARK = re.compile(r"(?:####|A:|Answer|answer|ANSWER)(?:(?<=[#:])|(?=[*_ ]{0,4}[:\uff1a\r\n]))")
_HASHES = re.compile(r"(?<!#)####(?!#)[ \t]*")
_SHORT_LABEL = re.compile(r"(?:^|(?<=^\*\*))A:\**(?![^\n]*\n\W*B:)", re.MULTILINE)
_LABEL_START = re.compile(
    r"(?:^|[.!?] )[^\w\n]*_*(?:(?:so|thus|therefore|hence|the|my|final|correct)[ ,*]+)*\Z|\bfinal \Z",
    re.IGNORECASE | re.MULTILINE,
)
_LABEL_END = re.compile(r"answer[*_]{0,3} ?(?:[:\uff1a](?:[*_]{1,3}(?!\w))?|(?=\r?\n))", re.IGNORECASE)
_HEADING = re.compile(
    r"\**(?:\d+[.)] +\**[a-z]|[a-z]+ [a-z]+ [a-z]|[a-z].*:[*\s]{0,4}$"
    r"|(?:step|part|case|solution|explanation|conclusion|summary|check|verification|note|result)s?\b)",
    re.IGNORECASE,
)
_BLANK_LINE = re.compile(r"\r?\n[ \t\r]*\n")


def without_reasoning(response: str) -> str:
    """The response outside `<think>` blocks.

    A block that is never closed runs to the end. A closing tag alone ends a block that the chat template
    opened, so all before it goes.
    """
    return _split_reasoning(response)[0]


def marked_answer(response: str) -> str | None:
    """The last answer, outside reasoning, in `<answer>` tags or `\\boxed{}`, or after `####` or `Answer:`."""
    return last_marked(without_reasoning(response))


def action_in(response: str) -> str | None:
    """What is marked as the answer, in `<action>` tags or after `Action:`, or else all that is not reasoning.

    None for reasoning alone, which is not the empty action that some games take.
    """
    reply = without_reasoning(response)
    if response and not reply:
        return None
    reply = _with_answer_marks(reply)
    return last_marked(reply) or after_open_tag(reply)


def format_signal(response: str, weight: float) -> Signal:
    """1 where the response has a marked answer and no broken tags, else 0."""
    reply, reasoning_is_whole = _split_reasoning(response)
    slashes = _ANSWER_TAG.findall(reply)
    tags_pair_up = slashes == ["", "/"] * (len(slashes) // 2)
    well_formed = reasoning_is_whole and tags_pair_up and last_marked(reply) is not None
    return Signal("format", RewardType.FORMAT, float(well_formed), weight)


def last_marked(reply: str) -> str | None:
    """`marked_answer`, for a reply whose reasoning is already gone."""
    # Each kind of mark is looked for only after the one before, as it may be part of that one's content.
    tagged, end = _last_tagged(reply)
    boxed, end = _last_boxed(reply, end)
    answer = _last_labelled(reply, end) or boxed
    if answer is None and tagged is not None:
        return _last_boxed(tagged, 0)[0] or tagged
    return answer


def after_open_tag(reply: str) -> str:
    """What follows an `<answer>` that is never closed, as when its closing tag stopped the sampler; else all."""
    _, tag, rest = reply.rpartition("<answer>")
    return rest if tag and "</answer>" not in rest else reply


def _split_reasoning(response: str) -> tuple[str, bool]:
    """The text outside reasoning, and whether the reasoning tags pair up."""
    if "<" not in response and "[" not in response:
        return response, True
    for other, usual in _OTHER_REASONING_TAGS.items():
        response = response.replace(other, usual)
    kept: list[str] = []
    start, open_name, whole = 0, None, True
    for count, tag in enumerate(_REASONING_TAG.finditer(response)):
        closes, name = tag[1], tag[2].lower()
        if open_name is None and closes:
            kept, start, whole = [], tag.end(), count == 0
        elif open_name is None:
            kept.append(response[start : tag.start()])
            open_name = name
        elif name == open_name and closes:
            start, open_name = tag.end(), None
        elif name == open_name:
            whole = False
    if open_name is None:
        kept.append(response[start:])
    return "\n".join(filter(None, kept)), whole and open_name is None


def _latest(mark: re.Pattern[str], reply: str, start: int) -> deque[re.Match[str]]:
    return deque(mark.finditer(reply, start), maxlen=_MOST_MARKS)


def _with_answer_marks(reply: str) -> str:
    """The marks of an action as those of an answer. The word stays where it is no mark, as in "live action: 2"."""
    pieces: list[str] = []
    end = 0
    for mark in _latest(_ACTION_MARK, reply, 0):
        if reply[mark.end()] == ">" or _may_start_label(reply, mark.start()):
            pieces += reply[end : mark.start()], "answer"
            end = mark.end()
    return "".join([*pieces, reply[end:]])


def _may_start_label(reply: str, position: int) -> bool:
    return _LABEL_START.search(reply, max(0, position - 40), position) is not None


def _last_tagged(reply: str) -> tuple[str | None, int]:
    """The content of the last pair of answer tags that has any, and where the pair ends."""
    if "</" not in reply:
        return None, 0
    answer, end, start = None, 0, None
    for tag in _latest(_ANSWER_TAG, reply, 0):
        if tag[1] and start is not None and (content := reply[start : tag.start()].strip()):
            answer, end = content, tag.end()
        start = None if tag[1] else tag.end()
    return answer, end


def _last_boxed(reply: str, start: int) -> tuple[str | None, int]:
    """The last box after `start`, and where it ends. Boxes joined by "and", "or" or "," are one answer."""
    if "\\" not in reply:
        return None, start
    parts: list[str] = []
    end = following = start
    for box_start, content, box_end in _boxes_from_the_end(reply, start):
        if not parts:
            parts, end = [content], box_end
        elif joint := _joint(reply[box_end:following]):
            parts += [joint, content]
        else:
            break
        following = box_start
    return "".join(reversed(parts)) or None, end


def _boxes_from_the_end(reply: str, start: int) -> Iterator[tuple[int, str, int]]:
    limit = len(reply)
    for box in reversed(_latest(_BOX, reply, start)):
        depth = 1
        for brace in _BRACE.finditer(reply, box.end(), limit):
            depth += (brace[0] == "{") - (brace[0] == "}")
            if depth == 0:
                if content := reply[box.end() : brace.start()].strip():
                    yield box.start(), content, brace.end()
                break
        limit = box.start()


def _joint(gap: str) -> str | None:
    """How the text between two boxes joins them, if that is all it does."""
    words = _MATH_SPACING.sub("", gap) if len(gap) < 40 else ""
    return {",": ", ", "and": " and ", ",and": " and ", "or": " or ", ",or": " or "}.get(words)


def _last_labelled(reply: str, start: int) -> str | None:
    """What follows the last `####`, `Answer:` or `A:` after `start`."""
    limit = len(reply)
    for mark in reversed(_latest(_LINE_MARK, reply, start)):
        position = mark.start()
        if mark[0] == "####":
            label = _HASHES.match(reply, position)
        elif mark[0] == "A:":
            label = _SHORT_LABEL.match(reply, position)
        else:
            label = _LABEL_END.match(reply, position) if _may_start_label(reply, position) else None
        if label is None:
            continue
        line, _, below = reply[label.end() : limit].partition("\n")
        # Markdown's fourth heading level looks like GSM8K's mark.
        is_heading = mark[0] == "####" and (below.strip() or limit < len(reply)) and _HEADING.match(line)
        # A label alone on its line marks the paragraph below it.
        answer = line.strip() or _BLANK_LINE.split(below.strip(), maxsplit=1)[0]
        if not line.strip() and "\n" not in answer:
            answer = answer.removeprefix("- ")  # A bullet, and no minus sign.
        if answer.count("**") == 1 and reply.endswith(("**", "**Final "), 0, position):
            answer = answer.replace("**", "").strip()  # The emphasis began before the label.
        if answer and not is_heading:
            return answer
        limit = position
    return None
