"""Writes docs/commands.md from the command line's own definitions."""

import re

from typer.main import get_command

from kenpin.cli import app
from tests.fixtures.command import REPOSITORY

PAGE = REPOSITORY / "docs/commands.md"
PROJECT_FLAGS = "dbt's flags"
EVERYWHERE = "`--format <text, json>`"


def plain(usage):
    """Drop the Python types and the braces of Typer's help."""
    usage = re.sub(r"^([^-].*) <[^,]*>$|[{}]", r"\1", usage.replace("|", ", "))
    return usage.replace("......", "...").replace("[[A B]]...", "[A B]")


def rows(command, context):
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    lines = (f"| `{plain(flag)}` | {meaning} |" for flag, meaning in records)
    return [line for line in lines if EVERYWHERE not in line]


def table(lines):
    return "\n".join(["| | |", "|---|---|", *lines]) if lines else ""


def commands_page():
    group = get_command(app)
    parent = group.context_class(group, info_name="kenpin")
    contexts = {
        name: each.context_class(each, parent, name) for name, each in group.commands.items()
    }
    flags = {name: rows(context.command, context) for name, context in contexts.items()}
    shared = [row for row in flags["report"] if row in flags["load"]]
    parts = [
        "# Commands",
        "This page is generated from the command line's own help. Every command but `schema`\n"
        "takes [`--format json`](reference.md#json).",
    ]
    for name, context in contexts.items():
        usage = " ".join(["kenpin", name, *context.command.collect_usage_pieces(context)])
        takes_shared = set(shared) <= set(flags[name])
        also = f" Takes [{PROJECT_FLAGS}](#dbts-flags)." if takes_shared else ""
        own = [row for row in flags[name] if not (takes_shared and row in shared)]
        twin = next(other for other in flags if flags[other] == flags[name])
        listed = table(own) if twin == name else f"Its flags are those of [{twin}](#{twin})."
        parts += [f"## {name}", f"`{plain(usage)}`", context.command.help + also, listed]
    return "\n\n".join(filter(None, [*parts, f"## {PROJECT_FLAGS}", table(shared)])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(commands_page())
