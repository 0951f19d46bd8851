"""dbt's nodes, made with no dbt."""

from kenpin.project import Node


def node(name, sql=None, kind="model", kenpin=None, parents=(), config=None, **entry):
    """Its relation is `main.NAME`, which SQL may call just `NAME`."""
    meta = {} if kenpin is None else {"kenpin": kenpin}
    return Node.from_entry(
        {
            "unique_id": f"{kind}.shop.{name}",
            "resource_type": kind,
            "name": name,
            "package_name": "shop",
            "original_file_path": f"models/{name}.sql",
            "alias": name,
            "schema": "main",
            "database": None,
            "relation_name": name,
            "compiled_code": sql,
            "depends_on": {"nodes": [parent.id for parent in parents]},
            "config": {"materialized": "table", "meta": meta, **(config or {})},
            **entry,
        }
    )
