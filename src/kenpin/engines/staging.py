"""The life of a staging table, and the refusals that read the same on every engine."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from kenpin.engines.base import Column, Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr

# Tables of kenpin's own start with this.
OWN_PREFIX = "kenpin__"

# What only the engines with transactions do.
SQL_OPTIONS = ("after_sql", "before_sql", "create_constraint", "create_option", "merge_rule")


def own_name(purpose: str, relation: Relation) -> str:
    """Name a table that kenpin keeps for `relation`, in a way that every engine allows."""
    return f"{OWN_PREFIX}{purpose}_{hashlib.sha256(relation.name.encode()).hexdigest()[:12]}"


def receipts_beside(relation: Relation) -> Relation:
    """Name the table that holds the receipts of a relation's schema."""
    return replace(relation, name=f"{OWN_PREFIX}receipts")


def begin(warehouse: Warehouse, relation: Relation, neighbours: Sequence[str]) -> Relation:
    """Drop what earlier runs staged for `relation`, and name this run's staging table.

    `neighbours` are the tables of its schema. No two runs share a staging table, so none can
    publish another's rows.
    """
    prefix = own_name("stage", relation) + "_"
    for name in neighbours:
        is_lookalike = name.lower() == relation.name.lower() and relation.name not in neighbours
        if is_lookalike and warehouse.columns(relation) is None:
            raise KenpinError(
                tr(
                    "there is no table `{name}`, but there is `{existing}`, which {title} treats "
                    "as another table.",
                    name=relation.name,
                    existing=name,
                    title=warehouse.engine.title,
                ),
                fix=tr(
                    "Write `{existing}`. To have both, create `{name}` yourself first.",
                    existing=name,
                    name=relation.name,
                ),
            )
        if name.startswith(prefix):
            warehouse.drop(replace(relation, name=name))
    return replace(relation, name=prefix + secrets.token_hex(8))


def beside(staged: Relation, purpose: str = "whole") -> Relation:
    """Name another table for the same load, which a later run clears as it does `staged`."""
    return replace(staged, name=f"{staged.name}_{purpose}")


@contextmanager
def dropped_on_failure(warehouse: Warehouse, staged: Relation) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(KenpinError):
            warehouse.drop(staged)
        raise


@contextmanager
def transaction(warehouse: Warehouse, end: str = "commit") -> Iterator[None]:
    """The caller holds the connection's lock."""
    warehouse.execute("begin")
    try:
        yield
        warehouse.execute(end)
    except BaseException:
        with suppress(KenpinError):
            warehouse.execute("rollback")
        raise


def referred_to(relation: Relation, other: str) -> KenpinError:
    return KenpinError(
        tr(
            "{relation} cannot be replaced, because {other} has a foreign key to it.",
            relation=relation,
            other=other,
        ),
        fix=tr("Load it with the merge mode."),
    )


def refuse_options(relation: Relation, engine: str, options: Sequence[str]) -> None:
    for option in options:
        if getattr(relation.layout, option):
            raise KenpinError(
                tr("a load into {engine} has no `{option}`.", engine=engine, option=option),
                fix=tr("Remove it."),
            )


def not_a_table(relation: Relation) -> KenpinError:
    return KenpinError(
        tr("{relation} is a view, and kenpin loads only into tables.", relation=relation),
        fix=tr("Drop the view, or load into another name."),
    )


def staged_columns(warehouse: Warehouse, staged: Relation, relation: Relation) -> list[Column]:
    columns = warehouse.columns(staged)
    if columns is None:
        raise KenpinError(
            tr(
                "the rows staged for {relation} are gone: another load of that table has started.",
                relation=relation,
            ),
            fix=tr("Nothing was written by this run. Let the other one finish, then run it again."),
        )
    return columns


def unknown_outcome(relation: Relation, reason: object) -> KenpinError:
    return KenpinError(
        tr(
            "the connection was lost while the rows for {relation} were being committed, so the "
            "table has either all of them or none: {reason}",
            relation=relation,
            reason=reason,
        ),
        fix=tr(
            "A replace, a merge or an incremental load is safe to run again. Before you repeat a "
            "plain append, look at the table."
        ),
    )
