"""The flags that stand in for a load's settings when there is no config."""

from typing import Annotated, Any

import typer

from kenpin.errors import KenpinError
from kenpin.language import tr

EncodingOption = Annotated[
    str | None, typer.Option(help="The file's encoding, such as cp932. Default: detected.")
]
TimezoneOption = Annotated[
    str | None, typer.Option(help="The zone of times that name none, such as Asia/Tokyo.")
]
SheetOption = Annotated[
    str | None,
    typer.Option(help="The Excel sheet to read, or a glob such as '*' for several of one layout."),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=TYPE", help="Declare a column's type. Repeatable."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Any load setting, with a YAML value, as in --set header=2. Repeatable.",
    ),
]

# YAML would read these values as something else: - is a list, # a comment, | a block.
_TEXT_SETTINGS = (
    "delimiter",
    "quote",
    "escape",
    "comment",
    "decimal_mark",
    "member",
    "footer_text",
)
_LIST_SETTINGS = ("null_markers", "sheet", "total_labels")


def load_settings(
    columns: list[str] | None, settings: list[str] | None, **flags: object
) -> dict[str, Any]:
    """Gather the flags that were given, under their settings' names."""
    gathered = {key: _value(key, text) for key, text in _pairs(settings, "--set", "KEY=VALUE")}
    if columns:
        declared = dict(_pairs(columns, "--column", "NAME=TYPE"))
        given = gathered.get("columns")
        gathered["columns"] = {**(given if isinstance(given, dict) else {}), **declared}
    return gathered | {key: value for key, value in flags.items() if value}


def with_renames(settings: dict[str, Any], renames: list[str] | None) -> dict[str, Any]:
    for old, new in _pairs(renames, "--rename", "OLD=NEW"):
        given = settings.setdefault("columns", {}).get(old, {})
        settings["columns"][old] = {
            **(given if isinstance(given, dict) else {"type": given}),
            "rename": new,
        }
    return settings


def _pairs(items: list[str] | None, flag: str, form: str) -> list[tuple[str, str]]:
    for item in items or []:
        if "=" not in item:
            raise KenpinError(
                tr("`{flag} {item}` has no =.", flag=flag, item=item),
                fix=tr("Write it as {flag} {form}.", flag=flag, form=form),
            )
    return [(item.partition("=")[0], item.partition("=")[2]) for item in items or []]


def _value(key: str, text: str) -> Any:
    import yaml

    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    is_text = key in _TEXT_SETTINGS or (key in _LIST_SETTINGS and not text.startswith("["))
    if is_text and not is_quoted:
        return text
    try:
        # Every scalar stays text, so that 0800 or `no` means what it says.
        return yaml.load(text, yaml.BaseLoader) if key != "header" else yaml.safe_load(text)
    except yaml.YAMLError:
        raise KenpinError(
            tr("`--set {key}={text}` is not YAML.", key=key, text=text),
            fix=tr('Write a list as ["-", "N/A"].'),
        ) from None
