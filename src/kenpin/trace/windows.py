"""The other rows that a window's value is computed from."""

from sqlglot import exp

from kenpin.trace.operators import Operator, Windows
from kenpin.trace.queries import Condition, Queries
from kenpin.trace.stability import Stabilities

# These only place a row among others. The rows that it outranks are not its origins.
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile, exp.PercentRank, exp.CumeDist)


def rows_read_by(
    name: str, rows: Windows, chosen: Condition, queries: Queries, stabilities: Stabilities
) -> exp.Expr | None:
    """Return a test on the input's rows; None if the window reads no other row."""
    window = rows.windows[name]
    if isinstance(window.this, _RANKS):
        return None
    partition = stabilities.hash(
        rows.input, queries.names_in(window.args.get("partition_by") or [])
    )
    position, first, last = _frame(window)
    if first is None and last is None:
        hashes = f"select {queries.sql(partition)} as h from {queries.source(rows, chosen)}"
        return queries.among(partition, hashes)
    identity = stabilities.hash(rows.input, stabilities.steady(rows.input))
    place = exp.Window(this=position, over="OVER")
    for part in ("partition_by", "order"):
        place.set(part, window.copy().args.get(part))
    placed = queries.name(
        f"select t.*, {queries.sql(identity)} as kenpin_h, {queries.sql(partition)} as kenpin_part,"
        f" {queries.sql(place)} as kenpin_place from {rows.ref} as t"
    )
    source = queries.source(Operator(None, placed), chosen)
    if first is None or last is None:
        bound = "max" if first is None else "min"
        anchors = f"select kenpin_part, {bound}(kenpin_place) as place from {source} group by 1"
    else:
        anchors = f"select kenpin_part, kenpin_place as place from {source}"
    limits = [(">=", first), ("<=", last)] if first != last else [("=", first)]
    tests = "".join(
        f" and r.kenpin_place {op} a.place + ({n})" for op, n in limits if n is not None
    )
    return queries.among(
        identity,
        f"select r.kenpin_h as h from {placed} as r"
        f" join ({anchors}) as a on r.kenpin_part = a.kenpin_part{tests}",
    )


def _frame(window: exp.Window) -> tuple[exp.Expr, int | None, int | None]:
    """Return what numbers the rows, and the first and last that are read, from the current one."""
    call, spec = window.this, window.args.get("spec")
    if not window.args.get("order"):
        return exp.Rank(), None, None
    if shift := call.find(exp.Lag, exp.Lead):
        offset, sign = (
            shift.args.get("offset") or exp.convert(1),
            1 - 2 * isinstance(shift, exp.Lag),
        )
        if offset.is_int and not call.find(exp.IgnoreNulls):
            return exp.RowNumber(), sign * offset.to_py(), sign * offset.to_py()
        return (exp.RowNumber(), None, 0) if sign < 0 else (exp.RowNumber(), 0, None)
    if spec is None:
        return exp.Rank(), None, 0
    first, last = (_offset(spec, end) for end in ("start", "end"))
    if spec.text("kind").upper() == "ROWS":
        return exp.RowNumber(), first, last
    return exp.Rank(), 0 if first == 0 else None, 0 if last == 0 else None


def _offset(spec: exp.Expr, end: str) -> int | None:
    value = spec.args.get(end) or "CURRENT ROW"
    if isinstance(value, str):
        return 0 if value.upper() == "CURRENT ROW" else None
    is_before = spec.text(f"{end}_side").upper() == "PRECEDING"
    return int(value.name) * (-1 if is_before else 1) if value.is_int else None
