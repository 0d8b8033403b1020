"""Where tailrace departs from the rule on purpose. docs/sql.md has each of these sentences."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from values import Answer, Failure, same


@dataclass(frozen=True)
class Case:
    """One row's answers for one call."""

    template: str
    sql: str
    kind: str
    inputs: str
    own: Answer
    pg: Answer
    duck: Answer

    def fails_with(self, pattern: str) -> bool:
        return isinstance(self.own, Failure) and bool(re.search(pattern, self.own.message))

    def is_duckdbs(self, pattern: str) -> bool:
        """Whether the template matches, and the answer is DuckDB's."""
        both_fail = isinstance(self.own, Failure) and isinstance(self.duck, Failure)
        return bool(re.search(pattern, self.template)) and (both_fail or same(self.own, self.duck, self.kind))


@dataclass(frozen=True)
class Difference:
    sentence: str
    covers: Callable[[Case], bool]


def is_no_number(answer: Answer) -> bool:
    return isinstance(answer, str) and answer.lstrip("-").lower() in ("nan", "inf", "infinity")


def differs_in_digits(case: Case) -> bool:
    """Whether the answer is DuckDB's once its JSON numbers are made doubles."""
    try:
        return isinstance(case.own, str) and isinstance(case.duck, str) and json.loads(case.own) == json.loads(case.duck)
    except ValueError:
        return False


def is_duckdbs_exception(case: Case) -> bool:
    """Each is one that docs/sql.md names."""
    exceptions = {
        "hamming": case.own == "0" and isinstance(case.duck, Failure),
        "array_has": case.own is None and case.duck == "false",
        "contains": "@texts" in case.template and case.own is None and case.duck == "false",
        "json_merge_patch": "null" in f"{case.sql}{case.inputs}" and "null" in str(case.duck) and "null" not in str(case.own),
        "string_split_regex": case.sql.endswith(("'^')", "'b*')")),
    }
    return exceptions.get(case.template.partition("(")[0], False) or ("json" in case.template and differs_in_digits(case))


DIFFERENCES = [
    Difference("A result that is past the limits of its type fails its row",
               lambda case: case.fails_with(r"before the year 1|overflow|the limit for|cannot cast `-?(NaN|Infinity)` to decimal")),
    Difference("So does an undefined result, such as `log2(-1)` or a `double` modulo 0, and a shift by too many or negative bits.",
               lambda case: case.fails_with(r"cannot shift|log\(-?0, ") or (case.fails_with("out of range|by zero") and is_no_number(case.duck))),
    Difference("A cast of text to `timestamp` applies an offset that the text has, where both databases drop it.",
               lambda case: case.template == "cast(@zoned_text as timestamp)"),
    Difference("A zone is always the IANA one of that name, so `'CET'` has summer time.", lambda case: case.is_duckdbs("'CET'")),
    Difference("A negative index or bound counts from the end of an array, as in DuckDB.",
               lambda case: case.is_duckdbs(r"^\(@(bigints|texts)\)\[")),
    Difference("As there, `->` and `->>` take a key that begins with `$` or `/` as a path, and `format` fills `{}`.",
               lambda case: case.is_duckdbs(r"->> @path|^format\('\{")),
    Difference("A few functions follow their definition even where DuckDB makes an exception.", is_duckdbs_exception),
    Difference("Even with the flag `i`, `[[:upper:]]` matches only letters that have a case.",
               lambda case: "[[:upper:]]" in case.sql and bool(re.search(r"~\*|'i'", case.sql)) and "日本語" in case.inputs),
    Difference("Text may hold the character 0.", lambda case: isinstance(case.own, str) and "\0" in case.own),
]
