"""Gathers all that is wrong with a load's files, so that one run lists it."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from kenpin.errors import DataError
from kenpin.language import tr

# Of each group, so many faults are given in full, and so many more by their line.
DESCRIBED = 5
LINES_LISTED = 20
_GROUPS_LISTED = 50


@dataclass
class _Group:
    errors: list[DataError] = field(default_factory=list)
    other_lines: list[int] = field(default_factory=list)
    count: int = 0

    def describe(self) -> Iterator[str]:
        first = self.errors[0]
        column = first.column and tr("column {name}", name=first.column)
        where = ", ".join(filter(None, (first.file, column)))
        yield f"  {where} ({self.count:,}):"
        for error in self.errors:
            problem = error.problem.replace("\n", "\n    ")
            if error.line:
                problem = tr("line {line}: {problem}", line=error.line, problem=problem)
            yield f"    {problem}"
        if others := self.count - len(self.errors):
            lines = ", ".join(map(str, self.other_lines))
            cut = ", ..." if others > len(self.other_lines) else ""
            if lines:
                more = tr("and {count:,} more, on lines {lines}", count=others, lines=lines + cut)
            else:
                more = tr("and {count:,} more", count=others)
            yield f"    {more}"


class Faults:
    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}
        self.count = 0

    def add(self, error: DataError) -> None:
        """Faults that have one fix are of one kind, wherever in the row they were noticed."""
        self._add((error.file, error.fix), [error], (), 1)

    def add_alike(
        self, errors: Sequence[DataError], other_lines: Sequence[int], count: int
    ) -> None:
        """Add `count` faults of one column and kind, of which these are the first."""
        first = errors[0]
        self._add((first.file, first.column, first.fix), errors, other_lines, count)

    def _add(
        self, kind: Hashable, errors: Sequence[DataError], other_lines: Sequence[int], count: int
    ) -> None:
        group = self._groups.setdefault(kind, _Group())
        room = DESCRIBED - len(group.errors)
        group.errors += errors[:room]
        lines = [*(error.line for error in errors[room:] if error.line), *other_lines]
        group.other_lines += lines[: LINES_LISTED - len(group.other_lines)]
        group.count += count
        self.count += count

    def raise_any(self) -> None:
        """Raise the first fault, with the list of all of them if there are more."""
        if not self._groups:
            return
        groups = self._in_file_order()
        first = groups[0].errors[0]
        if self.count == 1:
            raise first
        listed, left = groups[:_GROUPS_LISTED], groups[_GROUPS_LISTED:]
        lines = [
            first.problem.partition("\n")[0],
            tr("There are {count:,} faults in all:", count=self.count),
        ]
        lines += (line for group in listed for line in group.describe())
        if left:
            lines.append("  " + tr("and {count:,} more", count=sum(group.count for group in left)))
        fixes = dict.fromkeys(error.fix for group in listed for error in group.errors if error.fix)
        first.problem, first.fix = "\n".join(lines), "\n".join(fixes)
        raise first

    def _in_file_order(self) -> list[_Group]:
        files: dict[str | None, int] = {}
        for group in self._groups.values():
            files.setdefault(group.errors[0].file, len(files))
        return sorted(
            self._groups.values(),
            key=lambda group: (files[group.errors[0].file], group.errors[0].line or float("inf")),
        )
