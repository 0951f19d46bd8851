"""Names and text in the SQL that a translation is written in."""

TARGET_DIALECT = "duckdb"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
