"""Tells whether a new content is another version of a loaded file that has left its place."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

from kenpin.load.inputs import InputFile
from kenpin.load.ledger import Ledger, are_two_days, folders_of_move, plain_name
from kenpin.load.receipt import LoadedFile

# Looking for each one may cost a request to an object store.
_MOST_NAMESAKES = 20


def match_namesakes(ledger: Ledger, files: Sequence[InputFile]) -> dict[InputFile, list[int]]:
    """Add the evident versions to `ledger.changed`. Return those that only rows can tell."""
    namesakes = _namesakes(ledger, files)
    if not namesakes:
        return {}
    # Files with no rows are all alike, so one that seems to have moved shows nothing.
    moved = (each for each in ledger.records if each.first_place and each.rows != 0)
    seen = Counter(folders_of_move(each.first_place, each.place) for each in moved)
    claims = Counter(
        folders_of_move(_delivered_at(ledger.records[number]), file.place)
        for file, numbers in namesakes.items()
        for number in numbers
    )

    def is_evident(number: int, file: InputFile) -> bool:
        before = _delivered_at(ledger.records[number])
        old, new = move = folders_of_move(before, file.place)
        if are_two_days(old, new):
            return False
        is_in_renamed_inbox = ledger.is_here(number) and ledger.first_place(file) == before
        # Two folders may have a file in common by chance.
        return before == file.place or is_in_renamed_inbox or seen[move] >= claims[move]

    doubtful, taken = {}, set(ledger.changed.values())
    for file, numbers in namesakes.items():
        evident = [n for n in numbers if n not in taken and is_evident(n, file)]
        if evident:
            ledger.take_as_changed(file, evident[-1])
            taken.add(evident[-1])
        else:
            doubtful[file] = numbers
    return doubtful


def _namesakes(ledger: Ledger, files: Sequence[InputFile]) -> dict[InputFile, list[int]]:
    by_name = defaultdict(list)
    for number, record in enumerate(ledger.records):
        if record.has_rows and not record.is_overwritten:
            by_name[plain_name(record.place)].append(number)
    found = {}
    for file in files:
        numbers = by_name.get(plain_name(file.place))
        is_known = file in ledger.changed and ledger.records[ledger.changed[file]].has_rows
        if not numbers or is_known:
            continue
        places = [_delivered_at(ledger.records[number]) for number in numbers]
        if file.place in places:
            numbers = [n for n, place in zip(numbers, places, strict=True) if place == file.place]
        elif any(_is_next_day(ledger, place, file.place) for place in reversed(places)):
            continue
        parts = set(file.place.split("/"))
        likeness = {n: len(parts & set(ledger.records[n].place.split("/"))) for n in numbers}
        likeliest = sorted(numbers, key=likeness.__getitem__)[-_MOST_NAMESAKES:]
        if left := [number for number in likeliest if _has_left(ledger, number)]:
            found[file] = left
    return found


def _is_next_day(ledger: Ledger, before: str, now: str) -> bool:
    """Each day's folder has a file of this name, and no file has gone from one to the other."""
    is_series = are_two_days(posixpath.dirname(before), posixpath.dirname(now))
    return is_series and not ledger.folder_moves[folders_of_move(before, now)]


def _has_left(ledger: Ledger, number: int) -> bool:
    record = ledger.records[number]
    return bool(record.first_place) or ledger.at(record) is None


def _delivered_at(record: LoadedFile) -> str:
    return record.first_place or record.place
