"""Which of a load's rejected rows the page lists."""

from collections import defaultdict
from typing import NamedTuple

from kenpin.results.load import LoadResult, Reject

_MOST_OF_A_FILE = 100
# Shared among the files, of which each shows at least one.
_MOST_OF_A_LOAD = 3000


class Rejects(NamedTuple):
    by_file: dict[str | None, list[Reject]]
    total: int
    not_listed: int


def rejects_of(load: LoadResult) -> Rejects:
    by_file: dict[str | None, list[Reject]] = defaultdict(list)
    for reject in load.first_rejects:
        by_file[reject.file].append(reject)
    most = min(_MOST_OF_A_FILE, max(1, _MOST_OF_A_LOAD // (len(by_file) or 1)))
    listed = {file: rejects[:most] for file, rejects in by_file.items()}
    total = load.rows_rejected + (load.earlier.rows_rejected if load.earlier else 0)
    return Rejects(listed, total, total - sum(map(len, listed.values())))
