"""Rows as plain values that compare equal whichever engine gave them."""

from collections import Counter
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime
from typing import Any

from fault import Fault

Row = dict[str, Any]


def rows_of(table: Any) -> list[Row]:
    """Of an Arrow table."""
    return list(table.to_pylist(maps_as_pydicts="strict"))


def comparable(value: Any) -> Hashable:
    match value:
        case dict():
            return frozenset((key, comparable(it)) for key, it in value.items())
        case list():
            return tuple(map(comparable, value))
        case float():
            # NaN then equals itself, and the two zeros differ.
            return "float", repr(value)
        case datetime():
            return value.replace(tzinfo=value.tzinfo or UTC)
        case _:
            assert isinstance(value, Hashable)
            return value


def assert_same(what: str, found: Iterable[Row], wanted: Iterable[Row]) -> None:
    found, wanted = list(found), list(wanted)
    have, want = Counter(map(comparable, found)), Counter(map(comparable, wanted))
    if have == want:
        return
    extra, missing = have - want, want - have
    lines = [f"{what}: {len(found)} rows for {len(wanted)}, with {extra.total()} wrong and {missing.total()} missing"]
    wrong, lost = [it for it in found if comparable(it) in extra], [it for it in wanted if comparable(it) in missing]
    for row in wrong[:3]:
        if twin := next((it for it in lost if "id" in it and it["id"] == row.get("id")), None):
            names = [it for it in row | twin if comparable(row.get(it, ...)) != comparable(twin.get(it, ...))]
            lines += [
                f"id {row['id']}: {it} is {row.get(it, ...)!r:.200}, not {twin.get(it, ...)!r:.200}" for it in names
            ]
        else:
            lines.append(f"wrong: {row!r:.400}")
    lines += [f"missing: {row!r:.400}" for row in lost[:3]]
    raise Fault("\n  ".join(lines))
