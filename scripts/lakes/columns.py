"""A column of every type, with the values that are most likely to go wrong."""

import struct
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from math import inf, nan
from typing import Any


@dataclass
class Column:
    type: Any
    values: list[Any]
    is_filtered: bool = True


def single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def decimals(precision: int, scale: int) -> Column:
    """128 takes one byte more than -128."""
    digits = [1 - 10**precision, -129, -128, -1, 0, 128, 1050, 10**precision - 1]
    return Column(f"decimal({precision},{scale})", [Decimal(f"{it}e-{scale}") for it in digits])


def time(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


DATES = ["0001-01-01", "1582-10-10", "1969-01-01", "1969-12-31", "1970-01-01", "2024-02-29", "9999-12-31"]
TIMES = [
    *["0001-01-01", "1969-12-31 23:00", "1969-12-31 23:59:59.999999", "1970-01-01", "1970-01-01 00:00:00.000001"],
    *["2024-02-29 12:30:45.123456", "2024-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"],
]
# Bounds are cut after 16 characters, and the upper one must then be raised.
TEXTS = [
    *["", "a", "null", "a/b=c %2F+..", "it's", "Köln", "日本語のテキスト" * 3, "\uffee", "😀😁😂😃", "line\nbreak"],
    *["z" * 16, "z" * 17, "é" + "z" * 300, "a" * 15 + "\ud7ffb", "a" * 15 + "\U0010ffffb", "\U0010ffff" * 20],
]
BYTES = [b"", b"\x00", b"\x7f\x80", b"\x80", b"a" * 15 + b"\xff\x01", b"\xff" * 20, bytes(range(256))]

COLUMNS = {
    "flag": Column("boolean", [True, False]),
    "small": Column("int", [-(2**31), -11, -1, 0, 7, 10, 2**31 - 1]),
    "big": Column("bigint", [-(2**63), -(2**53) - 1, -11, 0, 2**32, 2**63 - 1]),
    "single": Column("float", [nan, -inf, inf, -0.0, 0.0, single(0.1), -1.5, single(3.4e38), single(1e-45)]),
    "precise": Column("double", [nan, -inf, inf, -0.0, 0.0, 0.1, -1.5, sys.float_info.max, 5e-324]),
    "price": decimals(9, 2),
    "amount": decimals(18, 4),
    "huge": decimals(38, 10),
    "name": Column("text", TEXTS),
    "essay": Column("text", ["", "x\x00y", "ü" * 70_000], is_filtered=False),
    "blob": Column("bytes", BYTES),
    "due": Column("date", [date.fromisoformat(it) for it in DATES]),
    "seen_at": Column("timestamp", [time(it) for it in TIMES]),
    "body": Column("json", [{"a": [1, None, "é"]}, [], 7], is_filtered=False),
    "tags": Column("text[]", [[], [None], ["a", None, "é"]], is_filtered=False),
    "grid": Column("double[][]", [[], [[], None], [[nan, 1.5], [None]]], is_filtered=False),
    "counts": Column("map(text, bigint)", [{}, {"": None}, {"a": 1, "é": -(2**63)}], is_filtered=False),
    "place": Column(
        {"city": "text", "point": {"x": "double", "since": "date"}, "codes": "int[]"},
        [
            {"city": None, "point": None, "codes": None},
            {"city": "Köln", "point": {"x": nan, "since": date(1969, 12, 31)}, "codes": [1, None]},
            {"city": "", "point": {"x": None, "since": None}, "codes": []},
        ],
        is_filtered=False,
    ),
    "odd name-é": Column("text", ["x", "y"], is_filtered=False),
}

# The same table later. `amount` is gone, and so is null in the rows from then on.
LATER_COLUMNS = {
    **{name: column for name, column in COLUMNS.items() if name != "amount"},
    "small": Column("bigint", [*COLUMNS["small"].values, 2**40, -(2**40)]),
    "single": Column("double", [*COLUMNS["single"].values, 0.1, 1e300]),
    "price": decimals(20, 2),
    "place": Column(
        {**COLUMNS["place"].type, "zip": "text"},
        [{**it, "zip": code} for it in COLUMNS["place"].values for code in (None, "50667")],
        is_filtered=False,
    ),
    "coupon": Column("text", ["spring", "ß"]),
}
