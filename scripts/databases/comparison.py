"""How the copy differs from the source, when nothing is being written."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from database import Database, Row, Session, Table
from pipeline import REVENUE

SHOWN = 4
# Values of these types name tables, roles and the like, which the copy's database need not have.
NAMES_OF_OBJECTS = re.compile(r"^(reg\w+|aclitem)")


def differences(database: Database) -> list[str]:
    with closing(database.connect("shop")) as shop, closing(database.connect("copy")) as copy:
        found, copies = [], database.tables(copy)
        # The rows of a partition or a child are compared as its parent's.
        for table in (it for it in database.tables(shop).values() if not it.parent and it.name != "beats"):
            found += [f"{table.name}: {it}" for it in of_table(database, shop, copy, table, copies.get(table.name))]
        if "revenue" not in copies:
            return [*found, "revenue: the table is missing"]
        result = "select country, n, cast(total as decimal(38,10)), cast(high as decimal(38,10)) from {}"
        theirs, ours = shop.run(result.format(f"({REVENUE.format('')}) result")), copy.run(result.format("revenue"))
        return found + [f"revenue: {it}" for it in of_rows(["country", "n", "total", "high"], theirs, ours)]


def of_table(database: Database, shop: Session, copy: Session, table: Table, copied: Table | None) -> Iterator[str]:
    if not copied:
        yield "the table is missing"
        return
    # The copy may have more columns, since it keeps those that were dropped.
    types = {column.name: column.type for column in copied.columns}
    if missing := [it.name for it in table.columns if it.name not in types]:
        yield f"the copy lacks the columns {missing}, and has {[*types]}"
        return
    for it in table.columns if table.name.startswith("every_type") else []:
        if types[it.name] != (expected := NAMES_OF_OBJECTS.sub("text", it.type)):
            yield f"{it.name} should be {expected} in the copy, and is {types[it.name]}"
    columns = sorted(table.columns, key=lambda column: column != table.id)
    query = f"select {', '.join(map(database.exact, columns))} from {database.quoted(table.name)}"
    yield from of_rows([column.name for column in columns], shop.run(query), copy.run(query))


def of_rows(names: list[str], theirs: list[Row], ours: list[Row]) -> Iterator[str]:
    """Rows that have the same first value are shown as one, by the columns in which they differ."""
    missing, extra = ([*it.elements()] for it in (Counter(theirs) - Counter(ours), Counter(ours) - Counter(theirs)))
    if not missing and not extra:
        return
    lines = [f"of {len(theirs)} rows, the copy lacks {len(missing)} and has {len(extra)} others"]
    partners, paired = {row[0]: row for row in extra}, {row[0] for row in missing}
    for row in missing[:SHOWN]:
        if partner := partners.get(row[0]):
            cells = (
                f"{name} is {one!r:.70} but {other!r:.70} in the copy"
                for name, one, other in zip(names, row, partner, strict=True)
                if one != other
            )
            lines.append(f"{names[0]} {row[0]}: {'; '.join(cells)}")
        else:
            lines.append(f"missing: {row!r:.200}")
    lines += [f"extra: {row!r:.200}" for row in extra if row[0] not in paired][:SHOWN]
    yield "\n    ".join(lines)
