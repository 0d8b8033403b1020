"""A comparison of one column with one value, as each reader is given it."""

import operator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from math import isfinite
from typing import Any

from pyiceberg import expressions
from rows import Row

COMPARISONS: dict[str, tuple[Any, Any]] = {
    "=": (operator.eq, expressions.EqualTo),
    "<": (operator.lt, expressions.LessThan),
    ">=": (operator.ge, expressions.GreaterThanOrEqual),
}


@dataclass
class Filter:
    column: str
    operator: str
    value: Any = None

    def holds(self, row: Row) -> bool:
        if self.operator == "is null":
            return row[self.column] is None
        return row[self.column] is not None and COMPARISONS[self.operator][0](row[self.column], self.value)

    def expression(self) -> expressions.BooleanExpression:
        if self.operator == "is null":
            return expressions.IsNull(term=expressions.Reference(self.column))
        made: expressions.BooleanExpression = COMPARISONS[self.operator][1](self.column, self.value)
        return made

    def sql(self, is_spark: bool) -> str:
        return f"{self.column} {self.operator} {self.literal(is_spark)}"

    def literal(self, is_spark: bool) -> str:
        match self.value:
            case None:
                return ""
            case str():
                return "'" + self.value.replace("'", "\\'" if is_spark else "''") + "'"
            case bytes():
                return f"unhex('{self.value.hex()}')"
            case datetime():
                return f"{'timestamp' if is_spark else 'timestamptz'} '{self.value}'"
            case date():
                return f"date '{self.value}'"
            case float():
                return f"cast('{self.value}' as double)"
            case Decimal():
                return f"{self.value:f}"
            case _:
                return str(self.value)


def filters_on(column: str, values: list[Any]) -> list[Filter]:
    operators = ["="] if isinstance(values[0], bool) else [*COMPARISONS]
    if isinstance(values[0], float):
        # The engines disagree on whether NaN is greater than a number, and -0.0 less than 0.0.
        operators, values = ["=", "<"], [it for it in values if isfinite(it) and it]
    return [Filter(column, "is null"), *(Filter(column, it, value) for value in values for it in operators)]
