"""The view in Pathway. Its arguments are the folders of the data and of the output.

Only the static mode ends with its input. It takes all changes as one batch and saves no state, which is Pathway's best case.
"""

import sys
from pathlib import Path

import pathway as pw


class Change(pw.Schema):
    n: int
    op: str
    order_id: int
    customer_id: int
    cents: int
    status: str


class Customer(pw.Schema):
    customer_id: int = pw.column_definition(primary_key=True)
    country: str


def main(data: Path, out: Path) -> None:
    this = pw.this
    changes = pw.io.jsonlines.read(data / "changes", schema=Change, mode="static")
    customers = pw.io.jsonlines.read(data / "customers", schema=Customer, mode="static")
    # Tuples compare by their first item, so the greatest is the newest change.
    change = pw.make_tuple(this.n, this.op, this.customer_id, this.cents, this.status)
    newest = changes.groupby(this.order_id).reduce(change=pw.reducers.max(change))
    orders = newest.filter(this.change[1] != "delete").select(
        customer_id=this.change[2], cents=this.change[3], status=this.change[4])
    joined = orders.join(customers, pw.left.customer_id == pw.right.customer_id).select(
        pw.right.country, pw.left.status, pw.left.cents)
    view = joined.groupby(this.country, this.status).reduce(
        this.country, this.status,
        orders=pw.reducers.count(), cents=pw.reducers.sum(this.cents), high=pw.reducers.max(this.cents))
    (out / "result").mkdir()
    pw.io.jsonlines.write(view, out / "result/view.jsonl")
    pw.run(monitoring_level=pw.MonitoringLevel.NONE)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
