"""Files are delivered, corrected, moved and repeated in any order, and runs are cut short.

After each run the table is what a fresh load of all the files gives, or the load has stopped for
a documented reason and changed nothing.
"""

import os
from contextlib import suppress
from random import Random
from unittest.mock import patch

import pytest

from kenpin.errors import DataError
from kenpin.load.destinations import open_destination
from kenpin.load.job import LoadJob
from kenpin.load.run import run_load
from kenpin.load.spec import LoadSpec
from tests.fixtures.embulk import write

MODES = {
    "append": {"mode": "append", "incremental": True},
    "by_file": {"mode": "by_file"},
    "merge": {"mode": "merge", "key": ["k"], "incremental": True},
    "merge with provenance": {
        "mode": "merge",
        "key": ["k"],
        "incremental": True,
        "provenance": True,
    },
}


def as_csv(rows):
    return "k,n\n" + "".join(f"{key},{value}\n" for key, value in sorted(rows.items()))


def load(folder, path, address, settings, cut=None):
    """`cut` names a step of the destination, and whether the run dies before or after it."""
    with open_destination(address) as destination:
        if cut:
            step = getattr(destination, cut[0])

            def die(*arguments):
                if cut[1] == "after":
                    step(*arguments)
                raise KeyboardInterrupt

            setattr(destination, cut[0], die)
        # A killed run cleans nothing up.
        with patch.object(destination, "discard"):
            run_load(LoadJob("t", LoadSpec(path=path, **settings), folder), destination)


def rows_in(address):
    with open_destination(address) as destination:
        batches = destination.rows(["k", "n"]) if destination.existing() else []
        return sorted((row["k"], row["n"]) for batch in batches for row in batch.to_pylist())


class Nights:
    def __init__(self, folder, destination, load_settings):
        self.folder = folder
        self.address, self.settings = str(self.folder / destination), load_settings
        self.is_merge = load_settings["mode"] == "merge"
        self.inbox = self.folder / "in"
        self.inbox.mkdir()
        # Each day's rows as delivered and as last loaded, and where its file is.
        self.delivered, self.loaded, self.places = {}, {}, {}
        # The files that have moved since the last run.
        self.moved, self.copies = set(), []
        # Those whose last loaded version is in done/, while a correction waits in the inbox.
        self.filed = set()

    def path(self, day):
        return self.inbox / self.places[day] / f"day{day}.csv"

    @property
    def gone(self):
        return {day for day, place in self.places.items() if place == "../archive"}

    def deliver_or_correct(self, day, rows):
        is_a_copy = day in self.filed and rows == self.loaded[day]
        if self.places.setdefault(day, ".") == "../archive" or is_a_copy:
            return
        # Moved, and with no row left in common, it would be a new file to any reader.
        if day not in self.moved or self.is_recognisable(day, rows):
            self.delivered[day] = rows
            write(self.path(day), as_csv(rows))

    def correct_in_the_inbox(self, day, rows):
        """The first version stays where it was filed."""
        is_filed = self.places.get(day) == "done" and day not in self.moved
        if is_filed and self.loaded.get(day) == self.delivered[day] != rows:
            self.places[day] = "."
            self.filed.add(day)
            self.deliver_or_correct(day, rows)

    def is_recognisable(self, day, rows):
        return not self.loaded.get(day) or self.loaded[day].items() & rows.items()

    def move(self, day, place):
        is_settled = self.loaded == self.delivered or place != "../archive"
        is_free = is_settled and day not in self.filed and self.loaded.get(day)
        if is_free and self.is_recognisable(day, self.delivered[day]):
            before, self.places[day] = self.path(day), place
            self.path(day).parent.mkdir(exist_ok=True)
            before.rename(self.path(day))
            self.moved.add(day)

    def rename_the_inbox(self):
        if all(self.is_recognisable(day, rows) for day, rows in self.delivered.items()):
            self.inbox = self.inbox.rename(f"{self.inbox}x")
            self.moved |= set(self.loaded)

    def send_again(self, day):
        if day in self.delivered:
            write(self.path(day), as_csv(self.delivered[day]))

    def copy(self, day):
        if self.delivered.get(day) and not self.is_merge and self.places[day] != "../archive":
            self.copies.append(self.folder / f"copy of {day}.csv")
            write(self.inbox / self.copies[-1].name, as_csv(self.delivered[day]))

    def interrupt(self, step, when):
        before = rows_in(self.address)
        with suppress(KeyboardInterrupt, DataError):
            load(self.folder, str(self.inbox), self.address, self.settings, (step, when))
        if (step, when) != ("publish", "after"):
            assert rows_in(self.address) == before

    def run(self, from_inside):
        before = rows_in(self.address)
        folder, path = (self.inbox, "**/*.csv") if from_inside else (self.folder, self.inbox.name)
        try:
            load(folder, path, self.address, self.settings)
        except DataError as error:
            if not self.may_stop(error.problem):
                raise
            assert rows_in(self.address) == before
            self.take_back_what_is_new()
            return
        assert not self.copies
        assert rows_in(self.address) == self.expected()
        self.loaded = dict(self.delivered)
        self.moved, self.filed = self.gone, set()

    def may_stop(self, problem):
        new = {day: rows for day, rows in self.delivered.items() if self.loaded.get(day) != rows}
        changed = [(self.loaded[day], rows) for day, rows in new.items() if self.loaded.get(day)]
        contents = [as_csv(rows) for rows in (*self.loaded.values(), *new.values()) if rows]
        reasons = {
            "same bytes": not self.is_merge and (self.copies or len(set(contents)) < len(contents)),
            "has changed since": self.settings["mode"] == "append" and changed,
            "now has none": any(not rows for _, rows in changed),
            "shares no row": any(not old.items() & rows.items() for old, rows in changed),
            "keeps none of its keys": any(not old.keys() & rows.keys() for old, rows in changed),
            "moved and changed": self.moved & set(new),
            "later files that are gone": "provenance" not in self.settings
            and any(day < other for day in new for other in self.gone),
            "depend on files that are gone": self.gone
            and any(old.keys() != rows.keys() for old, rows in changed),
        }
        return any(is_so and words in problem for words, is_so in reasons.items())

    def take_back_what_is_new(self):
        while self.filed:
            self.path(day := self.filed.pop()).unlink()
            self.places[day], self.delivered[day] = "done", self.loaded[day]
        for day in [*self.delivered]:
            if day not in self.loaded:
                self.path(day).unlink()
                del self.delivered[day], self.places[day]
            elif self.loaded[day] != self.delivered[day]:
                self.delivered[day] = self.loaded[day]
                write(self.path(day), as_csv(self.loaded[day]))
        while self.copies:
            (self.inbox / self.copies.pop().name).unlink(missing_ok=True)

    def expected(self):
        every = [row for day in sorted(self.delivered) for row in self.delivered[day].items()]
        return sorted(dict(every).items() if self.is_merge else every)

    def fresh_load(self):
        fresh = self.folder / "fresh"
        for day, rows in {0: {}, **self.delivered}.items():
            write(fresh / f"in/day{day}.csv", as_csv(rows))
        load(fresh, "in", str(fresh / "out.parquet"), self.settings)
        return rows_in(str(fresh / "out.parquet"))

    def change_something(self, random):
        day = random.randint(8, 12)
        rows = {key: random.randint(0, 2) for key in random.sample("abcde", random.randint(0, 4))}
        kept = dict(list(self.delivered.get(day, {}).items())[random.randint(0, 1) :])
        changes = {
            lambda: self.deliver_or_correct(day, rows): 2,
            lambda: self.deliver_or_correct(day, rows | kept): 4,
            lambda: self.correct_in_the_inbox(day, rows | kept): 4,
            lambda: self.move(day, random.choice([".", "done", "../archive"])): 4,
            lambda: self.send_again(day): 1,
            lambda: self.copy(day): 0.5,
            self.rename_the_inbox: 1,
        }
        random.choices(list(changes), list(changes.values()))[0]()


@pytest.mark.parametrize("seed", range(int(os.environ.get("KENPIN_TEST_STORIES", "2"))))
@pytest.mark.parametrize("mode", MODES)
def test_the_table_equals_a_fresh_load(tmp_path, mode, seed):
    random = Random(f"{mode} {seed}")
    nights = Nights(tmp_path, ["db.duckdb:t", "out.parquet"][seed % 2], MODES[mode])

    for _ in range(20):
        for _ in range(random.randint(1, 3)):
            nights.change_something(random)
        if random.random() < 0.25:
            nights.interrupt(
                random.choice(["stage", "publish"]), random.choice(["before", "after"])
            )
        nights.run(from_inside=random.random() < 0.3)

    assert rows_in(nights.address) == nights.fresh_load()
