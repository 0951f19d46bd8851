"""A DuckDB that stands for another engine: its session, its types and its errors."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

import duckdb
from sqlglot import exp
from sqlglot.errors import SqlglotError

from kenpin.engines import Engine, all_engines
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.sql.exact_values import read_zone
from kenpin.sql.sized_types import SqlType, sql_type
from kenpin.sql.translate.arithmetic import SURE_DIGITS, is_long
from kenpin.sql.translate.library import Library, Untranslatable
from kenpin.sql.translate.quoting import literal
from kenpin.sql.translate.writer import Writer, schema_for
from kenpin.sql.types import limit_of, parse_type
from kenpin.unit.coercions import Coercion, coercions_in
from kenpin.unit.on_duckdb import DuckDBRunner
from kenpin.unit.runner import Runner, TypedColumn
from kenpin.unit.unknown_types import erase_unsure

_COLLATIONS = ("C", "POSIX", "en_US")
# The furthest east and west, and the likeliest.
_OTHER_ZONES = ("Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Tokyo")
_MAKES_INSTANTS = re.compile("timestamptz|time zone|date_trunc|generate_series", re.IGNORECASE)


@dataclass(frozen=True)
class Session:
    """What the warehouse's session settles. None is unknown."""

    database: str | None = None
    time_zone: str | None = None
    collation: str | None = None


def _writer_for(engine: Engine) -> type[Writer] | None:
    """An engine that borrows another's folder may have a dialect of its own."""
    module = engine.module("translation")
    return module.WRITER if module and module.WRITER.dialect == engine.dialect else None


class TranslatingRunner(DuckDBRunner):
    def __init__(self, engine: Engine, session: Session) -> None:
        if not (writer := _writer_for(engine)):
            names = ", ".join(other.title for other in all_engines() if _writer_for(other))
            raise KenpinError(
                tr("kenpin cannot run {title} SQL offline with exact values.", title=engine.title),
                fix=tr("It translates {names}. Run these tests with: dbt test", names=names),
            )
        super().__init__({}, None)
        self.project_engine = engine
        if not engine.orders_text_by_locale:
            session = replace(session, collation="C")
        self._session = session if engine.time_zone_query else replace(session, time_zone="UTC")
        self._writer = writer
        self._library: Library = self._writer.library
        self._translate: Callable[[str, bool], str] = lru_cache(maxsize=2048)(self._write)
        self._sure_part = lru_cache(maxsize=2048)(self._write_sure_part)
        self._met_instants = False
        self._assume(self._db, self._session)

    def _set_up(self, db: duckdb.DuckDBPyConnection) -> None:
        self._library.install(db)

    def _assume(self, db: duckdb.DuckDBPyConnection, session: Session) -> None:
        zone, collation = session.time_zone or "UTC", (session.collation or "C").partition(".")[0]
        # DuckDB's order for other locales, such as ja_JP, is far from the C library's.
        if collation not in _COLLATIONS:
            raise KenpinError(
                tr("kenpin cannot order text as `{collation}` does.", collation=collation),
                fix=tr(
                    "Set kenpin_collation to one of {collations}, or leave it out.",
                    collations=", ".join(_COLLATIONS),
                ),
            )
        try:
            db.execute(f"set TimeZone = {literal(zone)}")
            db.execute(f"set default_collation = {literal(collation)}")
            self.zone = self._library.zone = read_zone(zone)
        except (duckdb.Error, KeyError, ValueError):
            raise KenpinError(
                tr("`{zone}` is not a time zone.", zone=zone), fix=tr("Write it as in Asia/Tokyo.")
            ) from None

    def other_sessions(self) -> Generator[KenpinError, None, None]:
        session, others = self._session, []
        if session.time_zone is None and self._met_instants:
            doubt = self._doubt(tr("time zone"), "kenpin_time_zone: Asia/Tokyo")
            others += [(replace(session, time_zone=zone), doubt) for zone in _OTHER_ZONES]
        if session.collation is None:
            doubt = self._doubt(tr("order of text"), "kenpin_collation: en_US")
            others.append((replace(session, collation="en_US"), doubt))
        try:
            for other, doubt in others:
                self._assume(self._db, other)
                yield doubt
        finally:
            self._met_instants = False
            if others:
                self._assume(self._db, session)

    def _doubt(self, setting: str, example: str) -> KenpinError:
        return KenpinError(
            tr(
                "The result depends on {engine}'s {setting}, which is unknown offline.",
                engine=self._library.engine,
                setting=setting,
            ),
            fix=tr(
                "Name yours under `vars:` in dbt_project.yml, as in `{example}`.", example=example
            ),
        )

    def _write(self, sql: str, lenient: bool) -> str:
        writer = self._writer(sql, self._session.database, lenient)
        return writer.write(writer.parse())

    def _write_sure_part(self, sql: str, unsure: frozenset[str]) -> tuple[str, frozenset[str]]:
        writer = self._writer(sql, self._session.database, lenient=True)
        query = writer.parse()
        unsure = erase_unsure(query, unsure)
        try:
            return writer.write(query), unsure
        except KenpinError:
            return "select null", unsure

    def translate(self, sql: str, lenient: bool = False) -> str:
        translated = self._translate(sql, lenient)
        self._met_instants |= bool(_MAKES_INSTANTS.search(translated))
        return translated

    def define(self, relation: str, sql: str, compute: bool = False) -> None:
        self._met_instants |= bool(_MAKES_INSTANTS.search(sql))
        # Always a table, as `coercions_in` needs.
        super().define(relation, sql, compute=True)

    def check_types(self, sql: str, unsure: frozenset[str]) -> frozenset[str]:
        wrong = self._wrong_coercions(self._translate(sql, True))
        sure_sql, made = self._sure_part(sql, unsure) if unsure else (None, unsure)
        if sure_sql and wrong and not any(coercion.fields for coercion in wrong):
            # A star or a USING still hands on a column that is unsure.
            wrong = [
                c for c in self._wrong_coercions(sure_sql) if (c.near or "").lower() not in unsure
            ]
        if wrong:
            raise self._rejection(max(wrong, key=lambda coercion: bool(coercion.fields)))
        return made

    def _wrong_coercions(self, sql: str) -> list[Coercion]:
        found = coercions_in(self._db, sql)
        return [c for c in found if c.fields or not c.is_among(self._writer.coercions)]

    def _rejection(self, coercion: Coercion) -> KenpinError:
        engine = self._library.engine
        if coercion.fields:
            one, other = (f"({', '.join(names)})" for names in coercion.fields)
            error = Untranslatable(
                tr("mix of structs with the fields {one} and {other}", one=one, other=other), engine
            )
            error.fix = tr(
                "Give the fields the same names, in the same order. {fix}", fix=error.fix
            )
            return error
        if "JSON" in (coercion.source, coercion.target):
            return Untranslatable(tr("mix of JSON with another type"), engine)
        one, other = map(self._spelled, (coercion.source, coercion.target))
        problem = (
            translatable(
                "{engine} would reject this SQL: it mixes {one} with {other}, at `{near}`."
            )
            if coercion.near
            else translatable("{engine} would reject this SQL: it mixes {one} with {other}.")
        )
        return KenpinError(
            tr(problem, engine=engine, one=one, other=other, near=coercion.near),
            fix=tr("Cast one side, in the model or in the mock, so that the types match."),
        )

    def _spelled(self, name: str) -> str:
        return self._writer.declared_type(parse_type(name, self.dialect))

    def stored_type(self, declared: str) -> SqlType | None:
        try:
            parsed = exp.DataType.build(declared, dialect=self.project_dialect)
            if self.project_engine.syntax.pads_char and parsed.is_type("char"):
                return SqlType("VARCHAR", "padded", limit_of(parsed) or 1, declared=declared)
            stored = sql_type(self._writer("").type_sql(parsed), self.dialect)
        except (SqlglotError, ValueError):
            return None
        except Untranslatable:
            return SqlType(declared, "untranslated")
        limit = sql_type(declared, self.project_dialect).limit
        return replace(stored, limit=stored.limit if limit is None else limit, declared=declared)

    def declared_type(self, stored: SqlType) -> str:
        if stored.kind == "untranslated":
            return stored.sql
        return self._spelled(stored.sql)

    def json_literal(self, text: str, to: SqlType) -> str:
        return self._writer.json_literal(
            text, parse_type(to.declared or to.sql, self.project_dialect)
        )

    def vouch_for(self, columns: Sequence[TypedColumn], rows: Sequence[Sequence[object]]) -> None:
        inexact, self._library.lost_digits = self._library.lost_digits, set()
        for row in rows if inexact else ():
            for column, value in zip(columns, row, strict=True):
                if type(value) in inexact and is_long(Decimal(str(value))):
                    what = tr(
                        "arithmetic past {digits} digits; round `{column}`",
                        digits=SURE_DIGITS,
                        column=column.name,
                    )
                    raise Untranslatable(what, self._library.engine)

    def twin(self) -> Runner:
        return TranslatingRunner(self.project_engine, self._session)

    def _place(self, relation: str) -> tuple[str, ...]:
        *owners, name = super()._place(relation)
        return (schema_for(owners, self._session.database), name) if owners else (name,)

    def _explain(self, error: duckdb.Error) -> KenpinError:
        own: KenpinError | None = self._library.last_error
        return own if own and "Python exception" in str(error) else super()._explain(error)
