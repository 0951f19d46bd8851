"""What a daily figure should be today, given its weekly rhythm and its growth."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from kenpin.checks.history.series import WEEK

# Turns a median absolute deviation into a standard deviation.
_MAD_TO_DEVIATION = 1.4826
_WEEKS_COMPARED = 5


@dataclass(frozen=True)
class Forecast:
    """Fitted to figures by days ago, with medians, so that an earlier fault does not bend it."""

    past: Mapping[int, float]
    weekly_growth: float
    # How far a day usually lies from its expected figure.
    deviation: float
    # How many differences the deviation rests on.
    evidence: int

    @classmethod
    def fit(cls, past: Mapping[int, float]) -> "Forecast":
        steps = [value - past[age + WEEK] for age, value in past.items() if age + WEEK in past]
        if len(steps) < WEEK:
            # Too early to tell rhythm from noise, so both count as noise.
            steps = [value - past[age + 1] for age, value in past.items() if age + 1 in past]
            return cls(past, 0, _spread(steps, 0), len(steps))
        growth = median(steps)
        return cls(past, growth, _spread(steps, growth), len(steps))

    def expected(self, age: int = 0) -> list[float]:
        """Return the figures that would be normal: the likeliest first, then a new level's."""
        usual = self._same_weekday(age)
        if usual is None:
            return [median(self.past.values()), min(self.past.values()), max(self.past.values())]
        lately = [
            value - earlier
            for day, value in self.past.items()
            if age < day <= age + WEEK and (earlier := self._same_weekday(day)) is not None
        ]
        figures = [usual, usual + median(lately)] if len(lately) >= WEEK - 2 else [usual]
        if sum(day % WEEK == age % WEEK for day in self.past) < 3:
            # One or two earlier weeks cannot outvote a fault of their own.
            figures += [value for day, value in self.past.items() if day % WEEK == age % WEEK]
            figures += [median(self.past.values())] * (len(self.past) < 2 * WEEK)
        return figures

    def _same_weekday(self, age: int) -> float | None:
        weeks = (week for week in range(1, _WEEKS_COMPARED + 1) if age + week * WEEK in self.past)
        figures = [self.past[age + week * WEEK] + week * self.weekly_growth for week in weeks]
        return median(figures) if figures else None

    def margin(self, deviations: float) -> float:
        """A deviation that rests on few days may be too small, so the margin is wider then."""
        return deviations * self.deviation * (1 + 3 / max(1, self.evidence))


def _spread(steps: list[float], centre: float) -> float:
    return _MAD_TO_DEVIATION * median(abs(step - centre) for step in steps) if steps else 0
