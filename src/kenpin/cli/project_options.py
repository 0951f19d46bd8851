"""dbt's own flags, for every command that works on a project."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand, TyperGroup

from kenpin.redact import redact_addresses

_SELECT = ("--select", "-s", "--models", "--model", "-m")
_TAKE_SEVERAL = (*_SELECT, "--exclude")

# By the name of the field of ProjectOptions that each one fills.
_FLAGS: dict[str, tuple[Any, Any]] = {
    "project_dir": (
        Path | None,
        Option(help="The dbt project. Default: this folder or one above it.", metavar="DIR"),
    ),
    "profiles_dir": (
        Path | None,
        Option(
            help="Where profiles.yml is. Default: the project, this folder, then ~/.dbt.",
            metavar="DIR",
        ),
    ),
    "profile": (str | None, Option(help="The profile to use.", metavar="NAME")),
    "target": (
        str | None,
        Option("--target", "-t", help="The profile's target to use.", metavar="NAME"),
    ),
    "select": (
        list[str] | None,
        Option(*_SELECT, help="The nodes to include, in dbt's syntax.", metavar="NODE..."),
    ),
    "exclude": (list[str] | None, Option(help="The nodes to leave out.", metavar="NODE...")),
    "selector": (str | None, Option(help="A selector from selectors.yml.", metavar="NAME")),
    "state": (
        Path | None,
        Option(help="The manifest's folder, for state: selectors.", metavar="DIR"),
    ),
    "vars": (str | None, Option(help="Variables for the project.", metavar="YAML")),
    "threads": (int | None, Option(help="How many nodes run at once.", min=1, metavar="N")),
    "full_refresh": (
        bool,
        Option("--full-refresh", "-f", help="Treat incremental models as tables."),
    ),
    "target_path": (Path | None, Option(help="Where dbt writes its artifacts.", metavar="DIR")),
    "log_path": (Path | None, Option(help="Where dbt writes its log.", metavar="DIR")),
    "dbt": (str | None, Option(help="Run this dbt in place of the bundled one.", metavar="PATH")),
    "scan_budget": (
        str | None,
        Option(
            envvar="KENPIN_SCAN_BUDGET",
            help="What kenpin's own queries may scan where that is billed. Default: 100GiB.",
            metavar="SIZE",
        ),
    ),
}


def with_project_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command dbt's flags, which reach it as its parameter `project`, a ProjectOptions."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        from kenpin.project.options import ProjectOptions

        flags = {name: arguments.pop(name) for name in _FLAGS}
        flags |= {name: tuple(flags[name] or ()) for name in ("select", "exclude")}
        command(project=ProjectOptions(**flags), **arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    shared = [
        inspect.Parameter(
            name,
            keyword,
            default=False if kind is bool else None,
            annotation=Annotated[kind, option],
        )
        for name, (kind, option) in _FLAGS.items()
    ]
    own = [
        parameter.replace(kind=keyword)
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "project"
    ]
    with_flags.__signature__ = inspect.Signature(shared + own)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {flag.name: flag.annotation for flag in shared + own}
    return with_flags


class SeveralValuesCommand(TyperCommand):
    """Reads `--select a b` as dbt does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, repeat_flags(args))
        # A usage error quotes the argument. Its class differs between versions of Typer.
        except Exception as error:
            if hasattr(error, "message"):
                error.message = redact_addresses(error.message)
            raise


class DbtFlagsCommand(SeveralValuesCommand):
    """Leaves the flags that it does not know in the context's `args`, for dbt."""

    allow_extra_args = True
    ignore_unknown_options = True


class DbtFlagsGroup(TyperGroup):
    """Reads `kenpin --debug build` as dbt does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        takers = [name for name, one in self.commands.items() if isinstance(one, DbtFlagsCommand)]
        place = min((args.index(name) for name in takers if name in args), default=0)
        if {"--version", "-V"} & set(args) and args[place] in takers:
            args = ["--version"]
        elif place and args[0].startswith("-") and args[0] not in ("-h", "--help"):
            args = [args[place], *args[place + 1 :], *args[:place]]
        return super().parse_args(ctx, args)


def repeat_flags(arguments: list[str]) -> list[str]:
    """
    >>> repeat_flags(["-s", "a", "b", "--exclude=c", "d", "--target", "ci", "e"])
    ['-s', 'a', '-s', 'b', '--exclude=c', '--exclude', 'd', '--target', 'ci', 'e']
    """
    repeated: list[str] = []
    flag = None
    for argument in arguments:
        if argument.startswith("-"):
            name = argument.partition("=")[0]
            flag = name if name in _TAKE_SEVERAL else None
        elif flag and repeated[-1] != flag:
            repeated.append(flag)
        repeated.append(argument)
    return repeated
