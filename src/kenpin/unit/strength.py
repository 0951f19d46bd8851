"""How strong a model's tests are: which small changes to its SQL make one of them fail."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher, get_close_matches
from functools import partial

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node
from kenpin.results.tests import ModelStrength, Mutation
from kenpin.sql.parse import parse_query, to_sql
from kenpin.sql.translate.library import Untranslatable
from kenpin.unit.case_run import CaseRun
from kenpin.unit.cases import Case
from kenpin.unit.inputs import Tools
from kenpin.unit.mutations import Mutant, MutantKey, mutants_of
from kenpin.unit.runner import Runner


@dataclass
class Measure:
    noticed: set[MutantKey] = field(default_factory=set)
    # With the compiled SQL that each one changes.
    unnoticed: dict[MutantKey, tuple[Mutant, str]] = field(default_factory=dict)


def measure(tools: Tools, passing: Sequence[Case]) -> Measure:
    """Take one model's tests. A change after which the SQL is not valid counts for nothing."""
    found, dialect = Measure(), tools.runner.project_dialect

    def try_each(run: CaseRun, _: str) -> None:
        sql = run.inputs.compiled_sql
        if run.diff_of(tools.runner.translate(to_sql(parse_query(sql, dialect), dialect))):
            raise KenpinError(tr("Its SQL gives other rows once kenpin has written it out again."))
        for key, mutant in mutants_of(sql, dialect).items():
            if key in found.noticed:
                continue
            verdict = is_noticed(tools.runner, mutant, lambda sql: bool(run.diff_of(sql)))
            if verdict:
                found.noticed.add(key)
                found.unnoticed.pop(key, None)
            elif verdict is not None:
                found.unnoticed.setdefault(key, (mutant, sql))

    for case in passing:
        run = CaseRun(tools, case, reused=True)
        run.with_inputs(partial(try_each, run))
    return found


def is_noticed(runner: Runner, mutant: Mutant, differs: Callable[[str], bool]) -> bool | None:
    """Say whether a test fails on the changed SQL. None is for SQL that could not be tried."""
    try:
        sql = runner.translate(mutant.sql)
    except KenpinError:
        return None
    try:
        with runner.time_limit():
            return differs(sql)
    except KenpinError as error:
        # Valid SQL that fails on the test's rows, as on a division by zero, is noticed.
        with suppress(KenpinError):
            runner.describe(sql)
            return None if isinstance(error, Untranslatable) else True
        return None


def strength_of(tools: Tools, model: Node, passing: Sequence[Case]) -> ModelStrength:
    found = measure(tools, passing)
    changes = len(found.noticed) + len(found.unnoticed)
    unnoticed = [
        Mutation(key[1], key[2], mutant.line and _source_line(model.raw_sql, sql, mutant.line))
        for key, (mutant, sql) in found.unnoticed.items()
    ]
    file = tools.project.shown_path(model)
    return ModelStrength(model.label, file, changes, len(found.noticed), unnoticed)


def _source_line(source: str, compiled: str, line: int) -> int | None:
    r"""Return the line of a model's file that made a line of its compiled SQL.

    >>> source = "{% set n = 1 %}\n\nselect\n{% for x in y %}\nsum({{ x }}) + 1,\n{% endfor %}"
    >>> [_source_line(source, "select\nsum(a) + 1,\nsum(b) + 1,", line) for line in (1, 3)]
    [3, 5]
    """
    written, made = (list(_stripped(text)) for text in (source, compiled))
    matcher = SequenceMatcher(None, written, made, autojunk=False)
    for _, start, end, made_start, made_end in matcher.get_opcodes():
        if made_start < line <= made_end and end - start == made_end - made_start:
            return start + line - made_start
    nearest = get_close_matches(made[line - 1], written, n=1, cutoff=0.5)
    return written.index(nearest[0]) + 1 if nearest else None


def _stripped(text: str) -> Iterator[str]:
    return map(str.strip, text.split("\n"))
