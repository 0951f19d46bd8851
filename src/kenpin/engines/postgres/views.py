"""A view is bound to the tables that it reads, so it is dropped and made again round a change."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from kenpin.engines.candidates import KeptViews, Session, StoredView
from kenpin.engines.errors import ConnectionLostError
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.sql.literals import literal_sql

# Each view among or above some relations, lowest first, with the statements that restore it.
_VIEWS = """
with recursive roots(id, name) as (
    select to_regclass(name)::oid, name from unnest(array[{names}]::text[]) as name
), above(id, depth) as (
    select id, 0 from roots
    union
    select ev_class, depth + 1 from above
    join pg_depend on refobjid = id and refclassid = 'pg_class'::regclass
        and classid = 'pg_rewrite'::regclass
    join pg_rewrite r on r.oid = objid and ev_class <> id
    where depth < 100
), views as (
    select v.*, v.oid::regclass as name, depth,
        case relkind when 'm' then 'materialized view' else 'view' end as kind
    from (select id, max(depth) as depth from above group by id) as found
    join pg_class v on v.oid = id
    where relkind in ({kinds})
)
select v.name::text, nspname::text, relname::text, kind, roots.name, part, statement
from views v
join pg_namespace n on n.oid = relnamespace
left join roots on roots.id = v.oid
cross join lateral (
    select 1, 'definition', format('create %s %s %s as %s %s', kind, v.name,
        'with (' || array_to_string(reloptions, ', ') || ')', rtrim(pg_get_viewdef(v.oid), ';'),
        case when not relispopulated then 'with no data' end)
    union all
    select distinct 0, 'reads', coalesce(parent.name, refobjid::regclass::text)
    from pg_rewrite r
    join pg_depend on objid = r.oid and classid = 'pg_rewrite'::regclass
        and refclassid = 'pg_class'::regclass and refobjid <> v.oid
    left join roots as parent on parent.id = refobjid
    where ev_class = v.oid
    union all
    select 2, 'definition', pg_get_indexdef(indexrelid) from pg_index where indrelid = v.oid
    union all
    select 2, 'definition', pg_get_triggerdef(oid) from pg_trigger where tgrelid = v.oid
    union all
    select 2, 'definition', pg_get_ruledef(oid) from pg_rewrite
    where ev_class = v.oid and rulename <> '_RETURN'
    union all
    select 2, 'definition',
        format('alter view %s alter %I set default %s', v.name, attname, pg_get_expr(adbin, v.oid))
    from pg_attrdef join pg_attribute on attrelid = adrelid and attnum = adnum
    where adrelid = v.oid
    union all
    select 2, 'definition', case when attname is null
        then format('comment on %s %s is %L', kind, v.name, description)
        else format('comment on column %s.%I is %L', v.name, attname, description) end
    from pg_description left join pg_attribute on attrelid = objoid and attnum = objsubid
    where objoid = v.oid and classoid = 'pg_class'::regclass
    union all
    select 3, 'definition', format('alter %s %s owner to %s', kind, v.name, relowner::regrole)
    union all
    select 4, case when columns is null and grantee <> relowner then 'grant' else 'other grant' end,
        format('grant %s %s on %s to %s %s', privilege_type, columns, v.name,
            case grantee when 0 then 'public' else grantee::regrole::text end,
            case when is_grantable then 'with grant option' end)
    from (
        select coalesce(relacl, acldefault('r', relowner)), null
        union all
        select attacl, format('(%I)', attname) from pg_attribute where attrelid = v.oid
    ) as lists(acl, columns) cross join aclexplode(acl)
) as parts(step, part, statement)
order by depth, v.oid, step
"""
# A new view gets its maker's default privileges, which the old one may have had revoked.
_REVOKES = """
select distinct format('revoke all on %s from %s', oid::regclass,
    case grantee when 0 then 'public' else grantee::regrole::text end)
from pg_class cross join aclexplode(relacl) where oid = to_regclass({name})
"""


@dataclass
class _View:
    name: str
    stored: StoredView
    kind: str
    # The caller's name for it, if the caller makes it again.
    root: str | None
    statements: list[tuple[str, str]] = field(default_factory=list)

    def parts(self, *wanted: str) -> list[str]:
        return [statement for part, statement in self.statements if part in wanted]


@contextmanager
def views_set_aside(session: Session, table: str) -> Iterator[None]:
    """Inside a transaction, drop the views above a table, then restore them with their grants.

    A materialized view stays, so PostgreSQL itself stops a change to what it reads.
    """
    views = _drop_views(session, [table], "'v'")
    yield
    for view in views:
        _restore(session, view, table)


class DroppedViews(KeptViews):
    """As `views_set_aside`, for several relations that are made anew one after another."""

    def __init__(
        self, session: Session, relations: Sequence[str], keeping_grants: Collection[str]
    ) -> None:
        self._session, self._keeping_grants = session, keeping_grants
        views = _drop_views(session, relations, "'v', 'm'")
        self.dropped = [view.stored for view in views]
        self._roots = {view.root: view for view in views}
        self._others = [view for view in views if view.root is None]
        self._missing = {*relations, *(view.name for view in self._others)}

    def replaced(self, relation: str) -> None:
        self._missing.discard(relation)
        if relation in self._keeping_grants and relation in self._roots:
            for grant in self._roots[relation].parts("grant"):
                self._session.execute(grant)
        for view in self._others:
            if view.name in self._missing and self._missing.isdisjoint(view.parts("reads")):
                _restore(self._session, view, " and ".join(view.parts("reads")))
                self._missing.discard(view.name)


def _drop_views(session: Session, relations: Sequence[str], kinds: str) -> list[_View]:
    """The highest goes first, which is the order in which a reader takes its locks."""
    views: dict[str, _View] = {}
    query = _VIEWS.format(names=", ".join(map(_text, relations)), kinds=kinds)
    for name, schema, bare, kind, root, part, statement in session.rows(query):
        stored = StoredView(schema, bare, kind.replace(" ", "_"))
        views.setdefault(name, _View(name, stored, kind, root)).statements.append((part, statement))
    for view in reversed(views.values()):
        session.execute(f"drop {view.kind} {view.name}")
    return list(views.values())


def _restore(session: Session, view: _View, table: str) -> None:
    try:
        for statement in view.parts("definition"):
            session.execute(statement)
        revokes = [revoke for (revoke,) in session.rows(_REVOKES.format(name=_text(view.name)))]
        for statement in revokes + view.parts("grant", "other grant"):
            session.execute(statement)
    except ConnectionLostError:
        raise
    except KenpinError as error:
        raise KenpinError(
            tr(
                "the view {name} would not work with the new columns of {table}. {problem}",
                name=view.name,
                table=table,
                problem=error.problem,
            ),
            fix=tr(
                "Nothing was changed. Fix the view, or run `drop {kind} {name} cascade` (dbt "
                "builds its own views again), then run this again.",
                kind=view.kind,
                name=view.name,
            ),
        ) from error


def _text(name: str) -> str:
    return literal_sql(name, "postgres")
