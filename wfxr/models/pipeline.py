"""The paper's two stages as one predictor: fill the holes, then forecast."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wfxr.cube.windows.window import Window
from wfxr.models.contract import Output, Predictor, Question, Reads, Request, answering


@dataclass(frozen=True)
class Pipeline:
    reconstructor: Predictor
    forecaster: Predictor

    @property
    def reads(self) -> Reads:
        first, second = self.reconstructor.reads, self.forecaster.reads
        *_, (earliest, _) = passes(self.reconstructor, second.days)
        days = max(second.days, earliest + first.days)
        variables = tuple(dict.fromkeys(first.variables + second.variables))
        features, size = first.features + second.features, second.pixel_size or first.pixel_size
        return Reads(days, variables, features, context_days=days, pixel_size=size)

    @property
    def gives(self) -> tuple[Output, ...]:
        return tuple(out for out in self.forecaster.gives if out.question is not Question.FILLED)

    def receptive_field(self, outputs: Sequence[Output]) -> int:
        fills = answering(Question.FILLED, self.reconstructor.gives)
        return self.reconstructor.receptive_field(fills) + self.forecaster.receptive_field(outputs)

    def predict(self, windows: Sequence[Window], request: Request) -> np.ndarray:
        recovered = self.recovered(windows, request)
        return self.forecaster.predict(recovered, replace(request, member=None))

    def recovered(self, windows: Sequence[Window], request: Request) -> list[Window]:
        """The days and pixels that the forecaster reads, with their holes filled."""
        area = request.area
        if area is not None:
            area = area.pad(self.forecaster.receptive_field(request.outputs)) & windows[0].box
        count = min(self.forecaster.reads.days, windows[0].last_day + 1 - windows[0].days.start)
        fires = fill_last(self.reconstructor, windows, count, replace(request, area=area))
        pairs = zip(windows, fires, strict=True)
        return [window.history(count, area).with_fire(fire) for window, fire in pairs]


def fill_last(
    reconstructor: Predictor, windows: Sequence[Window], days: int, request: Request
) -> np.ndarray:
    """The fire on the last `days`, as (window, day, y, x), as seen or else as guessed."""
    fills = []
    for back, outputs in passes(reconstructor, days):
        fills.append(fill(reconstructor, windows, back, replace(request, outputs=outputs)))
    return np.concatenate(fills[::-1], axis=1)


def passes(reconstructor: Predictor, days: int) -> Iterator[tuple[int, tuple[Output, ...]]]:
    """Work back over `days`: how many days before the last each pass ends, and what it fills.

    Passes overlap by a day, so that every day but the last can draw on a later one.
    """
    most, done = len(answering(Question.FILLED, reconstructor.gives)), 0
    while done < days:
        overlap = int(most > 1 and done > 0)
        ages = range(overlap, min(most, overlap + days - done))
        yield done - overlap, tuple(Output(Question.FILLED, age) for age in reversed(ages))
        done += len(ages)


def fill(
    reconstructor: Predictor, windows: Sequence[Window], back: int, request: Request
) -> np.ndarray:
    """One pass, which ends `back` days before the last."""
    earlier = [replace(window, issued=window.issued - 24 * back) for window in windows]
    oldest, count = request.outputs[0].step, len(request.outputs)
    seen = [window.only("active_fire").history(oldest + 1, request.area) for window in earlier]
    fire = np.stack([window["active_fire"][:count] for window in seen])
    if not (unseen := np.isnan(fire)).any():
        return fire
    guess = reconstructor.predict(earlier, request)
    if request.member is not None:
        luck = [[request.noise(day, each.box)[0] for day in each.days[:count]] for each in seen]
        guess = np.array(luck) < guess
    return np.where(unseen, guess, fire)
