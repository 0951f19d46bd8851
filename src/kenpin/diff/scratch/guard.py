"""Judges each statement of a scratch build before it is sent, whatever hook or macro made it."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kenpin.diff.scratch.schema_values import with_real_schema_values
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.samples import values_are_hidden
from kenpin.sql.parse import SqlError
from kenpin.sql.statements import Statement, Write, split
from kenpin.storage import protocol_of

# A scratch build needs none of these, and each may reach something real.
_LEFT_OUT = {"grant", "revoke", "vacuum", "lock", "export", "notify"}
_MAY_LEAVE_DUCKDB = re.compile(r"\b(copy|export|attach)\b|_execute|ducklake_", re.IGNORECASE)
_WRITING_FUNCTION = re.compile(
    r"(postgres|mysql|sqlite|bigquery|dblink)_exec(ute)?|dblink|nextval|setval|lo_(export|unlink)"
    r"|ducklake_(cleanup|expire|delete|merge|rewrite|add|set)\w*"
)
_LONGEST_QUOTE = 200
_START_OF_VALUES = re.compile(r"['($=]|\b(values|select|set|where)\b", re.IGNORECASE)


class NotIsolatedError(KenpinError):
    """A build could write to something real."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(
            tr("The build cannot be isolated from real data: {reason}", reason=reason), fix=fix
        )


@dataclass
class Guard:
    dialect: str
    # Relative paths start at the first; files may be written inside the second.
    project: Path
    folder: Path | None
    # Where tables may be written. None: anywhere, since the whole database is a copy.
    schemas: Collection[str] | None
    # Scratch views. Changing their rows could change the table behind them.
    views: Collection[tuple[str, ...]] = ()
    # The warehouse's own functions that are able to write.
    functions: Collection[str] = ()
    # Files that a real build writes and this one does not, so that reading them would mislead.
    unwritten: set[str] = field(default_factory=set)
    # The project's real tables that are not part of this build, by schema and name.
    outside: Collection[tuple[str, ...]] = ()
    # The real schema that each scratch schema stands in for.
    real_schemas: Mapping[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    # The options of each `COPY ... TO`, by its destination.
    exports: dict[str, str] = field(default_factory=dict)
    _temporary: set[tuple[str, ...]] = field(default_factory=set)
    # Out of its turn, a name with no schema may be a temporary table that is yet to be made.
    _is_in_turn: bool = True

    def admit(self, script: str) -> str:
        """Return the script to send, less what is left out. Raises `NotIsolatedError`."""
        is_plain = self.schemas is None and not _MAY_LEAVE_DUCKDB.search(script)
        if is_plain and not self.unwritten:
            return script
        try:
            statements = split(script, self.dialect)
        except SqlError:
            if is_plain:
                return script
            raise _refusal(script, tr("kenpin cannot read it")) from None
        kept = [
            with_real_schema_values(statement, self.dialect, self.real_schemas)
            for statement in statements
            if self._admits(statement)
        ]
        is_as_given = kept == [statement.sql for statement in statements]
        return script if is_as_given else "\n;".join(kept) or "select 1"

    def foresee(self, script: str) -> None:
        """Raise now what `admit` is sure to raise later, and remember nothing."""
        replace(
            self, unwritten=set(), left_out=[], exports={}, _temporary=set(), _is_in_turn=False
        ).admit(script)

    def admit_schema(self, schema: str) -> None:
        """Judge a change that is made through an API."""
        if schema not in (self.schemas or ()):
            raise NotIsolatedError(
                tr("dbt was about to change the dataset `{schema}`.", schema=schema),
                fix=tr("Leave out the model or hook that does it, with --exclude or --skip-hooks."),
            )

    def _admits(self, statement: Statement) -> bool:
        destination = statement.copy_destination()
        if destination and destination.key != "'":
            raise _refusal(statement.sql, tr("its destination is not a plain path"))
        is_export = destination and not self._is_scratch(destination.text)
        if destination and is_export:
            self.unwritten.add(destination.text)
        elif destination and self._is_in_turn:
            # The scratch copy has no folder that was empty.
            (self.project / destination.text).parent.mkdir(parents=True, exist_ok=True)
        if destination:
            self.exports[destination.text] = statement.copy_options()
        is_grant = statement.keys[:3] == ["alter", "default", "privileges"]
        if is_export or is_grant or statement.verb in _LEFT_OUT:
            self.left_out.append(_excerpt(statement.sql))
            return False
        self._check_files(statement)
        for name in sorted(statement.calls()):
            if name in self.functions or _WRITING_FUNCTION.fullmatch(name):
                raise _refusal(
                    statement.sql, tr("`{name}` is able to write", name=name), trust=name
                )
        if self.schemas is not None and statement.keys[0] != "analyze":
            writes = statement.writes()
            if writes is None:
                raise _refusal(statement.sql, tr("kenpin cannot tell what it writes"))
            if writes and all(write.table in self.outside for write in writes):
                self.left_out.append(_excerpt(statement.sql))
                return False
            for write in writes:
                self._check_write(statement, write)
        return True

    def _check_files(self, statement: Statement) -> None:
        paths = [word.text for word in statement.words if word.key in ("'", "")]
        if statement.verb == "attach":
            options = " ".join(statement.keys)
            is_read_only = re.search(r"read_only (\)|,|true)", options)
            path = paths[0] if paths else "/"
            is_own = path in ("", ":memory:") or self._is_scratch(path)
            if not is_read_only and (not is_own or "type" in statement.keys):
                raise _refusal(statement.sql, tr("it opens another database for writing"))
        elif statement.verb == "copy" or any(c.startswith("read_") for c in statement.calls()):
            self._check_reads(statement, paths)
        else:
            after_from = zip(statement.keys, statement.words[1:], strict=False)
            named = [word.text for key, word in after_from if key in ("from", "join")]
            self._check_reads(statement, named)

    def _check_reads(self, statement: Statement, paths: list[str]) -> None:
        for unwritten in self.unwritten:
            whole = os.path.normpath(self.project / unwritten)
            for path in map(os.path.normpath, (self.project / path for path in paths)):
                if Path(whole).match(path) or path.startswith(whole + os.sep):
                    raise NotIsolatedError(
                        tr(
                            "a model reads {unwritten}, which only a real build writes.",
                            unwritten=unwritten,
                        ),
                        fix=tr("Read the model that writes it with ref(), or use --exclude."),
                    )

    def _check_write(self, statement: Statement, write: Write) -> None:
        name = tuple(part.lower() for part in write.name)
        is_temporary = name in self._temporary or not (self._is_in_turn or write.schema)
        if write.kind == "temporary":
            self._temporary.add(name)
        elif write.kind == "rows" and name[-2:] in self.views:
            raise _refusal(statement.sql, tr("it changes rows through a view"))
        elif not is_temporary and (write.schema or "").lower() not in (self.schemas or ()):
            raise _refusal(statement.sql, tr("it writes to {name}", name=".".join(write.name)))

    def _is_scratch(self, location: str) -> bool:
        if self.folder is None or protocol_of(location) or re.match(r"\w{2,}:", location):
            return False
        # The working tree's data files are linked into the scratch copy.
        path = (self.project / Path(location).expanduser()).resolve()
        inside = path.rglob("*") if path.is_relative_to(self.folder) and path.is_dir() else ()
        return path.is_relative_to(self.folder) and not any(file.is_symlink() for file in inside)


def _excerpt(sql: str) -> str:
    text = " ".join(re.sub(r"/\*.*?\*/", " ", sql, flags=re.DOTALL).split())
    # A macro may have fetched values, and written them into the statement.
    if values_are_hidden() and (values := _START_OF_VALUES.search(text)):
        text = f"{text[: values.start()]}..."
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _refusal(sql: str, reason: str, trust: str | None = None) -> NotIsolatedError:
    ways = tr("If a hook runs it, add --skip-hooks; if a model does, --exclude it.")
    return NotIsolatedError(
        tr(
            "this statement was not sent, because {reason}:\n  {sql}",
            reason=reason,
            sql=_excerpt(sql),
        ),
        fix=tr("If it writes nothing, add --trust {trust}. {ways}", trust=trust, ways=ways)
        if trust
        else ways,
    )
