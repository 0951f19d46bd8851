"""PostgreSQL changes no column that a view reads, so such views are dropped and made again."""

from collections.abc import Iterator
from contextlib import contextmanager

from kenpin.engines.base import ConnectionLostError, QueryError
from kenpin.engines.postgres.session import PostgresSession
from kenpin.errors import KenpinError

# Each view above a table, lowest first, with the statements that restore it. A view with
# something that these do not restore is left out, so PostgreSQL itself stops the change.
_VIEWS = """
with recursive above(id, depth) as (
    select to_regclass(%s)::oid, 0
    union
    select ev_class, depth + 1 from above
    join pg_depend on refobjid = id and refclassid = 'pg_class'::regclass
        and classid = 'pg_rewrite'::regclass
    join pg_rewrite r on r.oid = objid and ev_class <> id
    where depth < 100
)
select v.oid::regclass::text, array[
    format('create view %%s %%s as %%s', v.oid::regclass,
        'with (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(v.oid)),
    format('comment on view %%s is %%L', v.oid::regclass, obj_description(v.oid, 'pg_class')),
    format('alter view %%s owner to %%s', v.oid::regclass, relowner::regrole)
] || array(
    select format('comment on column %%s.%%I is %%L', v.oid::regclass, attname, description)
    from pg_description join pg_attribute on attrelid = objoid and attnum = objsubid
    where objoid = v.oid and classoid = 'pg_class'::regclass
), array(
    select format('grant %%s %%s on %%s to %%s %%s', privilege_type, columns, v.oid::regclass,
        case grantee when 0 then 'public' else grantee::regrole::text end,
        case when is_grantable then 'with grant option' end)
    from (
        select coalesce(relacl, acldefault('r', relowner)), null
        union all
        select attacl, format('(%%I)', attname) from pg_attribute where attrelid = v.oid
    ) as lists(acl, columns) cross join aclexplode(acl)
)
from (select id, max(depth) as depth from above where depth > 0 group by id) as found
join pg_class v on v.oid = id
where relkind = 'v' and not relhastriggers
    and (select count(*) from pg_rewrite where ev_class = v.oid) = 1
    and not exists (select from pg_attrdef where adrelid = v.oid)
order by depth
"""
# A new view gets its maker's default privileges, which the old one may have had revoked.
_REVOKES = """
select distinct format('revoke all on %%s from %%s', oid::regclass,
    case grantee when 0 then 'public' else grantee::regrole::text end)
from pg_class cross join aclexplode(relacl) where oid = to_regclass(%s)
"""


@contextmanager
def views_set_aside(session: PostgresSession, table: str) -> Iterator[None]:
    """Inside a transaction, drop the views above a table, then restore them with their grants."""
    views = session.rows(_VIEWS, table)
    for name, _, _ in reversed(views):
        session.execute(f"drop view {name}")
    yield
    for name, statements, grants in views:
        try:
            for statement in statements:
                session.execute(statement)
            for statement in [revoke for (revoke,) in session.rows(_REVOKES, name)] + grants:
                session.execute(statement)
        except ConnectionLostError:
            raise
        except QueryError as error:
            raise KenpinError(
                f"the view {name} would not work with the new columns of {table}. {error.problem}",
                fix=f"Nothing was changed. Mend the view, or run `drop view {name} cascade` "
                "(dbt builds its own views again), then run this again.",
            ) from error
