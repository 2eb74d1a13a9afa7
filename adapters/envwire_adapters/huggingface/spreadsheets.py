"""Reads an answer that a spreadsheet may have spelt in its own way, or stops where that is in doubt."""

from __future__ import annotations

import re

from envwire import InvalidRequest

_GROUPS = "[. \u00a0\u202f]"
_NUMBER_WITH_COMMA = re.compile(rf"[-+]?\d+(?:{_GROUPS}\d{{3}})*,\d+\s?[%€]?")
_THOUSANDS_BY_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_THOUSANDS_BY_POINT = re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+")
_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|#{4,})")
# With one digit, "(3)" is more likely a label, and "2-" an ion's charge.
_AMOUNT = r"(?:\$?\d[\d.]+|\$[\d.,]+|\d[\d,]+\.\d+)"
_NEGATIVE_IN_ACCOUNTS = re.compile(rf"\({_AMOUNT}\)|(?:{_AMOUNT}|\d[\d,]+\d)-")
_DAY_OR_MONTH_FIRST = re.compile(r"0?([1-9]|1[0-2])[-/.](?!0?\1\b)0?(?:[1-9]|1[0-2])[-/.]\d{4}")


def refuse_if_changed(gold: str, cells: list[str]) -> None:
    if _ERROR.fullmatch(gold):
        problem = "is a spreadsheet's error; correct it"
    elif _NEGATIVE_IN_ACCOUNTS.fullmatch(gold):
        problem = "may be a negative amount; start it with a minus"
    elif _DAY_OR_MONTH_FIRST.fullmatch(gold) and "yyyy" not in "".join(cells).lower():
        problem = "is a date that can be read in two ways; write it as YYYY-MM-DD"
    else:
        return
    raise InvalidRequest(f"the answer {problem}, or put it in backticks if it is meant as it stands")


def with_decimal_point(gold: str, delimiter: str, decimal_mark: str | None) -> str:
    if decimal_mark == "." or not (_NUMBER_WITH_COMMA.fullmatch(gold) or _THOUSANDS_BY_POINT.fullmatch(gold)):
        return gold
    if decimal_mark == ",":
        return re.sub(_GROUPS, "", gold).replace(",", ".")
    # Spreadsheets write semicolons where their numbers have decimal commas.
    if delimiter == ";" or ("," in gold and not _THOUSANDS_BY_COMMA.fullmatch(gold)):
        raise InvalidRequest("the answers may have decimal commas; set decimal_mark to ',' if so, else to '.'")
    return gold
