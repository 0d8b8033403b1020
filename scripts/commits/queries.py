"""Random queries. Every relation has the integers a, b and c and the text t, so any operator can follow any other.

Each query has one answer: whatever depends on an order is ordered by all its columns.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

COLUMNS = ["a", "b", "c", "t"]
# With about how many rows each has. `r` and `s` change by key, `e` is append-only, and `d` is a lookup table.
TABLES = {"r": 20, "s": 12, "e": 25, "d": 5}
MOST_ROWS = 400


@dataclass
class Relation:
    sql: str
    rows: int


class Queries:
    def __init__(self, chance: random.Random) -> None:
        self.chance, self.names = chance, 0

    def query(self) -> str:
        while True:
            sql = self.relation(self.chance.choice([1, 1, 2, 2, 3])).sql
            if any(f"from {stream} " in sql for stream in "rse"):
                return sql

    def pick(self, *choices: str) -> str:
        return self.chance.choice(choices)

    def alias(self) -> str:
        self.names += 1
        return f"x{self.names}"

    def relation(self, depth: int) -> Relation:
        if depth == 0:
            table = self.pick("r", "r", "r", "s", "s", "e", "e", "d")
            return Relation(f"select a, b, c, t from {table} {self.alias()}", TABLES[table])
        operators: list[Callable[[int], Relation]] = [
            self.filter, self.join, self.join, self.group, self.group, self.sets, self.distinct, self.set_operation,
            self.subquery, self.subquery, self.over, self.over, self.top, self.limit, self.lateral, self.shared,
        ]  # fmt: skip
        while (relation := self.chance.choice(operators)(depth - 1)).rows > MOST_ROWS:
            depth = max(1, depth - 1)
        return relation

    def source(self, depth: int) -> tuple[str, str, int]:
        """A relation as it stands after `from`, its name, and its size."""
        relation, name = self.relation(self.chance.choice([depth, depth, 0])), self.alias()
        return f"({relation.sql}) {name}", name, relation.rows

    def column(self, *names: str) -> str:
        return f"{self.pick(*names)}.{self.pick('a', 'b', 'c')}"

    def number(self, *names: str) -> str:
        one, other = self.column(*names), self.column(*names)
        return self.pick(one, one, one, f"{one} % 3", f"({one} + {other}) % 50", f"coalesce({one}, 0)")

    def test(self, *names: str) -> str:
        one, other = self.number(names[0]), self.number(names[-1])
        test = self.pick(f"{one} {self.pick('<', '<=', '>', '>=')} {other}", f"{one} <> {other}", f"{one} >= 1", f"{other} <= 3", f"{one} is not null", f"{names[-1]}.t < 'c'")
        return test if self.chance.random() < 0.8 else f"({test} {self.pick('and', 'or')} {self.test(*names)})"

    def condition(self, left: str, right: str) -> tuple[str, int]:
        """With about how many pairs there are for each that meets it."""
        equal = self.pick(f"{self.number(left)} = {self.number(right)}", f"{self.column(right)} = {self.column(left)}",
                          f"{left}.t = {right}.t", f"{self.column(left)} is not distinct from {self.column(right)}")  # fmt: skip
        further = self.pick("", "", f" and {self.test(left)}", f" and {self.test(right)}", f" and {self.test(left, right)}")
        return (f"({equal}){further}", 4) if self.chance.random() < 0.85 else (self.test(left, right), 1)

    def row(self, *names: str, c: str | None = None) -> str:
        return f"{self.number(names[0])} as a, {self.number(names[-1])} as b, {c or self.number(*names)} as c, {self.pick(*names)}.t as t"

    def kept(self, name: str, c: str) -> str:
        return f"{name}.a, {name}.b, cast({c} as bigint) as c, {name}.t"

    def order(self, name: str, is_total: bool = True) -> str:
        columns = self.chance.sample(COLUMNS, 4 if is_total else self.chance.choice([1, 2]))
        return ", ".join(f"{name}.{it} {self.pick('asc', 'desc')} nulls {self.pick('first', 'last')}" for it in columns)

    def aggregate(self, name: str, is_framed: bool = False) -> str:
        """A call, with `{}` where an `over` goes, as an integer."""
        x, y = self.number(name), self.number(name)
        call = self.pick("count(*)", f"count({x})", f"sum({x})", f"sum({x})", f"min({x})", f"max({x})", f"count(distinct {x})",
                         f"sum(distinct {x})", f"count(distinct {name}.t)", f"bit_or({x})", f"quantile_disc({x}, 0.3)", f"avg({x})", f"median({x})",
                         f"sum({x} * 0.1e0)", f"var_samp({x})", f"covar_pop({x}, {y})", f"sum({x} * 1.25)",
                         f"max({name}.t)", f"bool_or({x} > 1)")  # fmt: skip
        if not is_framed and self.chance.random() < 0.1:
            call = self.pick(f"first({name}.c order by {self.order(name)})", f"string_agg({name}.t, '' order by {name}.t)")
        whole = call + self.pick("", "", "", f" filter (where {self.test(name)})") + "{}"
        if call.startswith(("max(", "string_agg")) and ".t" in call:
            return f"length({whole})"
        if call.startswith(("avg", "median", "var", "covar")) or "0.1e0" in call or "1.25" in call:
            return f"cast(floor(cast({whole} as double) * 10 + 0.123456) as bigint) % 1000"
        return f"cast({whole} as {'int' if call.startswith('bool') else 'bigint'}) % 1000"

    def filter(self, depth: int) -> Relation:
        source, x, rows = self.source(depth)
        return Relation(f"select {self.row(x)} from {source} where {self.test(x)}", rows)

    def join(self, depth: int) -> Relation:
        (left, x, rows), (right, y, more) = self.source(depth), self.source(depth)
        (on, sparsity), kind = self.condition(x, y), self.pick("inner", "inner", "left", "left", "right", "full", ",", "using", "semi", "anti")
        where = self.pick("true", "true", self.test(x), self.test(y), self.test(x, y))
        row = self.pick(self.row(x, y), f"{x}.a, {y}.a as b, {y}.c, {x}.t")
        joined = f"{left}, {right} where {on} and" if kind == "," else f"{left} {kind} join {right} on {on} where"
        if kind in ("semi", "anti"):
            row, where = self.row(x), self.pick("true", self.test(x))
        elif kind == "using":
            row = f"b as a, {x}.a as b, {y}.b as c, {y}.t"
            joined = f"{left} {self.pick('inner', 'left', 'right', 'full')} join {right} using (b) where"
        return Relation(f"select {row} from {joined} {where}", rows * more // sparsity + rows + more)

    def group(self, depth: int) -> Relation:
        source, x, rows = self.source(depth)
        b, c, having = (self.aggregate(x).format("") for _ in range(3))
        keys, by = self.chance.choice([(f"{self.number(x)} as a, min({x}.t) as t", " group by 1"), (f"{x}.b as a, {x}.t", " group by 1, 2"),
                                       (f"count({x}.a) as a, min({x}.t) as t", "")])  # fmt: skip
        inner = f"select {keys}, {b} as b, {c} as c from {source}{by}{self.pick('', '', f' having {having} > 1')}"
        return Relation(f"select a, cast(b as bigint) as b, cast(c as bigint) as c, t from ({inner}) {self.alias()}", min(rows, 12))

    def sets(self, depth: int) -> Relation:
        source, x, rows = self.source(depth)
        by = self.pick(f"rollup ({x}.b, {x}.t)", f"cube ({x}.b, {x}.t)", f"grouping sets (({x}.b), ({x}.t), ())", f"{x}.t, rollup ({x}.b)")
        c = f"cast({self.aggregate(x).format('')} as bigint)"
        return Relation(f"select cast(grouping({x}.b, {x}.t) as bigint) as a, {x}.b, {c} as c, {x}.t from {source} group by {by}", rows + 10)

    def distinct(self, depth: int) -> Relation:
        source, x, rows = self.source(depth)
        first = f"select distinct on ({x}.b) {x}.a, {x}.b, {x}.c, {x}.t from {source} order by {x}.b, {self.order(x)}"
        return Relation(self.pick(f"select distinct {self.row(x)} from {source}", f"select * from ({first}) {self.alias()}"), rows)

    def set_operation(self, depth: int) -> Relation:
        (left, x, rows), (right, y, more) = self.source(depth), self.source(depth)
        op = self.pick("union", "intersect", "except") + self.pick("", " all")
        one, other = (f"{it}.b % 2 as a, {it}.c % 3 as b, cast(null as bigint) as c, left({it}.t, 0) as t" for it in (x, y))
        return Relation(f"select {one} from {left} {op} select {other} from {right}", rows + more)

    def subquery(self, depth: int) -> Relation:
        (outer, x, rows), (inner, y, _) = self.source(depth), self.source(max(0, depth - 1))
        where = self.pick(self.test(y), self.condition(x, y)[0], self.condition(x, y)[0])
        if self.chance.random() < 0.15:
            innermost, z, _ = self.source(0)
            where += f" and {self.pick('', 'not ')}exists (select 1 from {innermost} where {self.condition(self.pick(x, y), z)[0]})"
        rest = f"from {inner} where {where}"
        value = self.pick(f"(select {self.aggregate(y).format('')} {rest})", f"(select {y}.c {rest} order by {self.order(y)} limit 1)")
        test = self.pick(f"exists (select 1 {rest})", f"{self.number(x)} in (select {self.number(y)} {rest})", f"{self.number(x)} {self.pick('<', '>=', '=')} {value}",
                         f"{self.number(x)} {self.pick('<', '=', '<>')} {self.pick('any', 'all')} (select {self.number(y)} {rest})")  # fmt: skip
        return Relation(self.pick(f"select {self.kept(x, value)} from {outer}",
                                  f"select {self.kept(x, f'case when {test} then 1 when not ({test}) then 0 end')} from {outer}",
                                  f"select {self.row(x)} from {outer} where {self.pick('', 'not ')}({test})"), rows)  # fmt: skip

    def lateral(self, depth: int) -> Relation:
        (outer, x, rows), (inner, y, _), z = self.source(depth), self.source(0), self.alias()
        first = f"lateral (select * from {inner} where {self.condition(x, y)[0]} order by {self.order(y)} limit 2) {z}"
        return Relation(f"select {self.row(x, z)} from {outer}{self.pick(f', {first}', f' left join {first} on true')}", 2 * rows)

    def shared(self, depth: int) -> Relation:
        relation, name, x, y = self.relation(depth), self.alias(), self.alias(), self.alias()
        body = f"select {self.row(x, y)} from {name} {x} left join {name} {y} on {x}.a = {y}.b"
        return Relation(f"select * from (with {name} as ({relation.sql}) {body}) {self.alias()}", relation.rows**2 // 4 + 1)

    def function(self, x: str, window: str, is_total: bool) -> str:
        ends = ["unbounded preceding", "3 preceding", "1 preceding", "current row", "1 following", "2 following", "unbounded following"]
        start, end = sorted(self.chance.choices(range(len(ends)), k=2))
        frame = f"between {ends[min(start, 5)]} and {ends[max(end, 1)]}"
        if not is_total:
            plain = self.pick("rank()", "dense_rank()", "floor(cume_dist()", "floor(percent_rank()")
            plain += f" over ({window})" + (" * 100 + 0.123456)" if plain.startswith("floor") else "")
            framed = self.aggregate(x, True).format(f" over ({window} {self.pick('', f'range {frame}', f'groups {frame}')})")
            return self.pick(plain, framed, framed)
        value, nulls = self.number(x), self.pick("", "", " ignore nulls")
        return self.pick(f"{self.pick('row_number()', 'ntile(3)', 'rank()', 'dense_rank()')} over ({window})",
                         f"{self.pick('lag', 'lead')}({value}{self.pick('', ', 2', ', 1, -7')}{nulls}) over ({window})",
                         f"{self.pick('first', 'last')}_value({value}{nulls}) over ({window} rows {frame})",
                         f"nth_value({value}, 2) over ({window} rows {frame})",
                         self.aggregate(x, True).format(f" over ({window} rows {frame})"))  # fmt: skip

    def over(self, depth: int) -> Relation:
        (source, x, rows), is_total = self.source(depth), self.chance.random() < 0.6
        order = self.order(x) if is_total else f"{self.column(x)} {self.pick('asc', 'desc')} nulls {self.pick('first', 'last')}"
        window = f"{self.pick('', '', f'partition by {self.number(x)}')} order by {order}"
        b, c = self.function(x, window, is_total), self.function(x, window, is_total)
        both = f"{x}.a, cast({b} as bigint) as b, cast({c} as bigint) as c, {x}.t"
        return Relation(f"select {self.pick(both, self.kept(x, c))} from {source}", rows)

    def top(self, depth: int) -> Relation:
        (source, x, rows), rank = self.source(depth), self.pick("row_number", "rank", "dense_rank")
        call = f"{rank}() over ({self.pick('', f'partition by {x}.b')} order by {self.order(x, rank == 'row_number')})"
        kept = self.pick("= 1", "<= 2", "< 4", "between 2 and 3")
        return Relation(f"select * from (select {self.kept(x, call)} from {source} qualify {call} {kept}) {self.alias()}", rows)

    def limit(self, depth: int) -> Relation:
        source, x, rows = self.source(depth)
        limit = self.pick("limit 1", "limit 5", "limit 3 offset 2", "offset 4")
        return Relation(f"select * from (select * from {source} order by {self.order(x)} {limit}) {self.alias()}", rows)
