"""When each of a model's hooks runs, so that its effects are published with the model.

Pre-hooks run before the model's SQL, as under dbt. A post-hook that changes the model's rows runs
on the candidate, so the tests see its work. Any other post-hook waits for publishing: a watermark
that it moves must not move for rows that were held back.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, get_args

from kenpin.pipeline.publishing.route import Route
from kenpin.project.agent import AgentError
from kenpin.sql.redirect import Path, redirect
from kenpin.sql.statements import Statement, split

# `rows` and `properties` are the model's own.
Effect = Literal["none", "session", "rows", "properties", "elsewhere"]
Moment = Literal["before", "after", "committed"]
Hook = dict[str, Any]

_SESSION = {"set", "reset", "use"}
_TRANSACTION = {"begin", "start", "commit", "end"}
_ROW_VERBS = ("insert", "update", "delete", "merge", "truncate")
_MAINTENANCE = {"grant", "revoke", "comment", "analyze", "vacuum", "cluster", "reindex", "optimize"}
_ATTACHED = {"index", "policy", "trigger", "statistics", "rule"}
_CONSTRAINTS = {"constraint", "primary", "unique", "foreign", "check", "exclude", "to"}


class Hooks:
    def __init__(self, router: Any, materialization: Any, route: Route, own: Path) -> None:
        self._router, self._materialization = router, materialization
        self._route, self._own = route, own
        self._pre, self._waiting = materialization.hooks()
        self._early: list[Hook] = []
        self._temporary: set[str] = set()
        # What may have to be sent again. By its text, since the audit may run pre-hooks twice.
        self._sent: dict[Moment, dict[str, Statement]] = {moment: {} for moment in get_args(Moment)}

    @property
    def replays_rows(self) -> bool:
        return "rows" in map(self._effect, self._all_sent())

    def change_rows_before(self) -> bool:
        return any(self._changes_rows(self._rehearse(hook)) for hook in self._pre)

    def run_before(self, on_copy: bool) -> None:
        """With no copy of the earlier rows, a change to them waits for publishing."""
        with self._admitting(partial(self._admit, "before", on_copy, True)):
            for in_transaction in (False, True):
                if any(hook["transaction"] == in_transaction for hook in self._pre):
                    self._materialization.run_pre_hooks(in_transaction)
            # The audit may be waiting for this call.
            if not any(hook["transaction"] for hook in self._pre):
                self._materialization.run_pre_hooks(True)

    def change_rows_after(self) -> bool:
        """Pick the post-hooks that cannot wait, and return whether any changes the rows."""
        hooks = sorted(self._waiting, key=lambda hook: not hook["transaction"])
        sent = [self._rehearse(hook) for hook in hooks]
        changing = {place for place, each in enumerate(sent) if self._changes_rows(each)}
        early, needed = set(changing), set[str]()
        for place in reversed(range(len(hooks))):
            if place in early or _written(sent[place]) & needed:
                early.add(place)
                needed |= _words(sent[place]) - {self._own[-1]}
        # A temporary table is gone by the time of publishing.
        temporary = set(self._temporary)
        for place, statements in enumerate(sent):
            if place in early or _words(statements) & temporary:
                early.add(place)
                temporary |= _written(statements, "temporary")
        self._early = [hook for place, hook in enumerate(hooks) if place in early]
        self._waiting = [hook for place, hook in enumerate(hooks) if place not in early]
        return bool(changing)

    def run_after(self, is_replayed: bool) -> None:
        """`is_replayed` says that the candidate's rows are not themselves what is published."""
        for hook in self._early:
            moment: Moment = "after" if hook["transaction"] else "committed"
            with self._admitting(partial(self._admit, moment, True, is_replayed)):
                self._router.committed(partial(self._materialization.run_hook, hook))

    def while_publishing(self, is_before: bool) -> None:
        for sql in self._replayed("before" if is_before else "after"):
            self._router.execute(sql)
        for hook in () if is_before else self._waiting:
            if hook["transaction"]:
                self._materialization.run_hook(hook)

    def after_commit(self) -> None:
        for sql in self._replayed("committed"):
            self._materialization.run_outside_transaction(sql)
        for hook in self._waiting:
            if not hook["transaction"]:
                self._materialization.run_hook(hook)

    def _admit(self, moment: Moment, on_copy: bool, is_replayed: bool, sent: Statement) -> bool:
        effect = self._effect(sent)
        if effect in ("rows", "elsewhere") and is_replayed:
            self._sent["before" if moment == "before" else "after"][sent.sql] = sent
        elif effect in ("properties", "session"):
            self._sent[moment][sent.sql] = sent
        self._temporary |= _written([sent], "temporary")
        return on_copy if effect == "rows" else effect != "properties"

    def _replayed(self, moment: Moment) -> list[str]:
        """Return the statements for the real relation, with the scratch tables that they read."""
        sent = self._all_sent()
        dropped = _written([each for each in sent if each.verb == "drop"])
        scratch = self._temporary | dropped
        read = _words([each for each in sent if self._effect(each) == "rows"])
        return [
            sql
            for sql, each in self._sent[moment].items()
            if self._effect(each) != "elsewhere" or (read & scratch and _written([each]) & scratch)
        ]

    def _all_sent(self) -> list[Statement]:
        return [each for sent in self._sent.values() for each in sent.values()]

    def _rehearse(self, hook: Hook) -> list[Statement] | None:
        """Return what a hook would send, with only its reads sent. None if that cannot be told."""
        statements: list[Statement] = []

        def admit(statement: Statement) -> bool:
            statements.append(statement)
            return self._effect(statement) == "none" and statement.keys[0] not in _TRANSACTION

        try:
            with self._admitting(admit):
                text = self._router.rehearsed(partial(self._materialization.render, hook["sql"]))
        # A macro that reads what it has just written.
        except AgentError:
            return None
        return [*statements, *self._split(text)]

    def _changes_rows(self, statements: list[Statement] | None) -> bool:
        return statements is None or "rows" in map(self._effect, statements)

    def _effect(self, statement: Statement) -> Effect:
        return effect_on(self._own, statement, self._route.dialect)

    def _split(self, script: str) -> list[Statement]:
        return split(script, self._route.dialect or "")

    @contextmanager
    def _admitting(self, admits: Callable[[Statement], bool]) -> Iterator[None]:
        self._route.admits = admits
        try:
            yield
        finally:
            self._route.admits = None


def effect_on(own: Path, statement: Statement, dialect: str | None) -> Effect:
    """
    >>> script = "delete from s.t; grant all on s.t to a; insert into log select a from s.t"
    >>> [effect_on(("s", "t"), each, "postgres") for each in split(script, "postgres")]
    ['rows', 'properties', 'elsewhere']
    """
    keys, writes = statement.keys, statement.writes()
    if keys[0] in _SESSION:
        return "session"
    if keys[:2] == ["drop", "index"]:
        return "properties"
    if writes == [] and keys[0] not in _MAINTENANCE:
        return "none"
    if redirect(statement.sql, dialect, {own: "?"}) == statement.sql:
        return "elsewhere"
    if keys[0] in _MAINTENANCE or (keys[0] in ("create", "drop") and _ATTACHED & set(keys[1:4])):
        return "properties"
    if writes is None:
        is_copied_in = keys[0] == "copy" and statement.copy_destination() is None
        is_script = keys[0] == "do" and any(verb in statement.sql.lower() for verb in _ROW_VERBS)
        return "rows" if is_copied_in or is_script else "elsewhere"
    if not any(tuple(map(str.lower, write.name[-2:])) == own[-2:] for write in writes):
        return "elsewhere"
    return "properties" if keys[0] == "alter" and not _alters_columns(keys) else "rows"


def _alters_columns(keys: list[str]) -> bool:
    return any(
        key in ("type", "modify")
        or (key in ("add", "drop", "rename") and after not in (*_CONSTRAINTS, "not", "default"))
        for key, after in zip(keys, [*keys[1:], ""], strict=True)
    )


def _written(statements: list[Statement] | None, kind: str | None = None) -> set[str]:
    writes = (write for each in statements or () for write in each.writes() or ())
    return {write.name[-1].lower() for write in writes if write.name and kind in (None, write.kind)}


def _words(statements: list[Statement] | None) -> set[str]:
    return {word.text.lower() for each in statements or () for word in each.words}
