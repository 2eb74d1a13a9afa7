"""Dates and times of day, each in one spelling. "1/5/2020" is two dates, and stays as it is."""

from __future__ import annotations

import re

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DATES = [
    re.compile(pattern)
    for pattern in [
        rf"{_DAY}[ -](?:of )?{_MONTH}(?:,?[ -](?P<year>\d{{4}}))?",
        rf"{_MONTH} {_DAY}(?:,? (?P<year>\d{{4}}))?",
        r"(?P<year>\d{4})[-/.](?P<month>\d\d)[-/.](?P<day>\d\d)",
        r"(?P<day>1[3-9]|[23]\d)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})",
        r"(?P<month>\d\d?)[-/](?P<day>1[3-9]|[23]\d)[-/](?P<year>\d{4})",
    ]
]
_TIME = re.compile(r"0?(\d\d?)(?::00|(:\d\d))? ?([ap])\.?m")
_ERA = re.compile(r"(?:in )?(\d+) ?b\.?c(?:\.?e)?")
_DECADE = re.compile(r"(?:in )?(?:the )?(\d{3}0)'?s")


def moment(text: str) -> str | None:
    """The date or time that all of this text, in lower case, is."""
    if time := _TIME.fullmatch(text):
        return time.expand(r"\1\2 \3m")
    if era := _ERA.fullmatch(text):
        return f"{era[1]} bc"
    if decade := _DECADE.fullmatch(text):
        return f"{decade[1]}s"
    for date in filter(None, (pattern.fullmatch(text) for pattern in _DATES)):
        month = _MONTH_NUMBERS.get(date["month"]) or int(date["month"])
        return f"day {int(date['day'])} of month {month} of {date['year']}"
    return None
