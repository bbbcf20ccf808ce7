"""Compare every claimed slope with one central difference, and refine those that disagree."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from autograd_nn.checks.differences.directions import Lines
from autograd_nn.checks.differences.richardson import (
    EPS,
    KINK,
    RATIO,
    RESOLUTION,
    RIGHT,
    SMALL,
    TINY,
    UNSEEN,
    WRONG,
    Samples,
    confirms,
    judge,
)

FIRST_STEP = 7.3e-6  # near the cube root of EPS, where a central difference is at its best
COSTLY = 300_000  # elements in a call, above which extrapolation takes fewer steps
MOST_REFINED = 512  # readings of one line
MOST_WRONG_LINES = 4


class Comparison:
    """The status of each claim in `lines`, with the numerical slope and its margin of error.

    The arrays have a row for each line and a column for each reading, as `lines.claims` has.
    """

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self.claims = claims = lines.claims
        self.status = np.zeros(claims.shape, np.int8)
        self.numerical = self.margins = claims  # until the first difference
        self.bends = claims  # half the gap between the left and right quotients
        self.costly = lines.problem.cost > COSTLY
        self.worst = RIGHT
        self.is_coarse = False  # whether narrow floats in the function or the claims blur some
        if not claims.size:
            return

        self._difference(np.arange(len(claims)), FIRST_STEP, first=True)
        if np.count_nonzero(self.status):
            # An element that is inf or NaN has no slope. Whether that matters is not decided here.
            self.status[:, ~np.isfinite(lines.centre)] = RIGHT
            self.status[~np.isfinite(lines.places)] = RIGHT
            self._difference(self._open_lines(), FIRST_STEP / 30)
            if not self.costly:
                self._difference(self._open_lines(), FIRST_STEP * 20)
            self._confirm_constants()
            self.worst = int(self.status.max())

    def refine(
        self, only_if_smooth: bool = False, to_the_end: bool = False, far: bool = True
    ) -> Comparison:
        """Settle what single differences left open, or enough to show that the claim is wrong.

        `only_if_smooth` leaves alone the misses that kinks can explain. Without `far`, only short
        steps are taken.
        """
        if self.worst == RIGHT:
            return self
        excess = np.nan_to_num(self.misses - np.abs(self.bends) - self.margins, nan=np.inf)
        excess[self.status == RIGHT] = -np.inf
        wrong_lines = 0
        for line in sorted(self._open_lines(), key=lambda line: -excess[line].max()):
            readings = np.flatnonzero(self.status[line])
            if only_if_smooth:
                gaps = self.misses[line] - 100 * np.abs(self.bends[line]) - self.margins[line]
                readings = readings[~(gaps <= RESOLUTION * self.lines.sizes[line])[readings]]
            readings = readings[np.argsort(-excess[line, readings], kind="stable")]
            readings, rest = np.split(readings, [len(readings) if to_the_end else MOST_REFINED])
            unsettled = readings
            for whole_range in (False, True) if far else (False,):
                if unsettled.size:
                    self._extrapolate(line, unsettled, whole_range)
                    unsettled = unsettled[self.status[line, unsettled] > KINK]
                if self.lines.problem.is_plain and (self.status[line] == WRONG).any():
                    break
            if rest.size and not unsettled.size:
                # The most suspect readings proved sound, so the others' one bracket is believed.
                bracketed = excess[line, rest] <= RESOLUTION * self.lines.sizes[line, rest]
                self.status[line, rest[bracketed]] = self.status[line, readings].max()
            wrong_lines += bool((self.status[line] == WRONG).any())
            if wrong_lines == (1 if self.costly else MOST_WRONG_LINES) and not to_the_end:
                break
        self.worst = int(self.status.max())
        return self

    @cached_property
    def peers(self) -> np.ndarray:
        """The size of the largest finite claim for each reading."""
        return self.lines.sizes.max(0, initial=0, where=self.lines.sizes < np.inf)

    @property
    def misses(self) -> np.ndarray:
        return np.abs(self.numerical - self.claims)

    def worst_entry(self, status: int | None = None) -> tuple[int, int]:
        """The line and reading that miss by most among those of a status, by default the worst."""
        status, misses = status or self.worst, self.misses
        if status != RIGHT:
            misses = np.where(self.status == status, misses, -1)
        return divmod(int(misses.argmax()), misses.shape[1])

    def is_plainly_wrong(self, unit: float) -> bool:
        """Whether some refutation is beyond what rounding, in f or in the claim, could cause.

        `unit` is the size of the terms that the claim may be a small difference of.
        """
        lines = self.lines
        short_steps = 1e-4 * np.where(lines.places != 0, np.abs(lines.places), lines.scales)
        floor = 100 * EPS * np.maximum(np.abs(lines.centre) / short_steps[:, None], unit)
        return bool(((self.status == WRONG) & ~(self.misses <= floor)).any())

    def may_hide_entries(self) -> bool:
        """Whether an entry that seems to be 0 could be one that rounding or larger entries hide."""
        return self._is_uneven() or not self.peers.all()

    def withdraw_refutations(self) -> None:
        self.status[self.status == WRONG] = UNSEEN
        self.worst = min(self.worst, UNSEEN)

    def _is_uneven(self) -> bool:
        sizes = np.abs(self.lines.point[self.lines.point != 0])
        return bool(sizes.size and sizes.max() > 1e6 * sizes.min())

    def _open_lines(self) -> np.ndarray:
        return np.flatnonzero(self.status.any(1))

    def _difference(self, which: np.ndarray, step: float, first: bool = False) -> None:
        """One central difference. Its truncation error is unknown, so it can only confirm."""
        if not which.size:
            return
        lines = self.lines
        at: slice | np.ndarray = slice(None) if first else which
        steps = lines.exact(at, step * lines.scales[at])
        rise, fall = lines.changes(which.tolist(), steps)
        spans = 2 * steps[:, None]
        slopes, bends = (rise + fall) / spans, (rise - fall) / spans
        errors = (EPS * np.abs(lines.centre) + TINY) / spans
        claims, sizes = self.claims[at], lines.sizes[at]
        right = confirms(slopes, errors, claims, sizes) & (np.abs(bends) <= 1e-2 * sizes)
        if np.count_nonzero(right) < right.size:
            unmoved = (rise == 0) & (fall == 0) & (claims == 0)
            right |= unmoved & (
                (errors <= RESOLUTION * self.peers) | ((lines.centre == 0) & (spans > 1e-9))
            )
        if first:
            self.numerical, self.margins, self.bends = slopes, errors, bends
            self.status[~right] = UNSEEN
        else:
            news = right & (self.status[at] != RIGHT)
            self.numerical[at] = np.where(news, slopes, self.numerical[at])
            self.margins[at] = np.where(news, errors, self.margins[at])
            self.status[at] *= ~right

    def _confirm_constants(self) -> None:
        """Accept a claimed 0 for an output that even a long step leaves exactly as it is."""
        lines = self.lines
        zeros = (self.status != RIGHT) & (self.claims == 0) & (self.numerical == 0)
        zeros &= self.bends == 0
        which = np.flatnonzero(zeros.any(1))
        if which.size:
            reach = np.maximum(lines.scales[which], 1)
            rise, fall = lines.changes(which.tolist(), 0.37 * reach)
            visible = EPS * np.abs(lines.centre) <= RESOLUTION * np.maximum(self.peers, 1)
            self.status[which] *= ~(zeros[which] & (rise == 0) & (fall == 0) & visible)

    def _extrapolate(self, line: int, readings: np.ndarray, whole_range: bool) -> None:
        lines = self.lines
        scale = float(lines.scales[line])
        size = abs(float(lines.places[line])) or scale
        claims, sizes = self.claims[line, readings], lines.sizes[line, readings]
        centre = lines.centre[readings]
        if whole_range:
            # From x's last digits up to where a slope outgrows the rounding of a large output.
            needed = np.nan_to_num(1e-6 * np.abs(centre) / sizes, posinf=0).max()
            low = 2 * EPS * size * (1 if lines.places[line] else 1e-8)
            high = min(max(100 * size, 100, needed), 1e30 * max(size, 1))
        elif self.costly:
            low, high = 1e-11 * size, 1e-4 * scale
        else:
            low, high = 1e-7 * size, scale
        steps = np.unique(lines.exact(line, self._steps(low, high, whole_range)))
        rise, fall = lines.changes([line] * len(steps), steps, readings)
        samples = Samples(steps[:, None], centre, rise, fall, size)
        status, slope = judge(samples, claims, sizes, self.peers[readings], lines.sums)
        if not self._is_uneven():
            # Terms that cancel in a rule leave a trace of their rounding where the slope is 0.
            is_trace = np.abs(claims) <= 100 * EPS * self.peers.max()
            status[(status == WRONG) & is_trace & (slope.value == 0)] = SMALL
        self.status[line, readings] = status
        self.numerical[line, readings] = slope.value
        self.margins[line, readings] = slope.margin

    def _steps(self, low: float, high: float, whole_range: bool) -> np.ndarray:
        bottom = math.log10(max(low, 1e-320))
        top = min(max(math.log10(high), bottom + 5), 305)
        count = math.ceil((top - bottom) / math.log10(RATIO))
        if self.costly:
            return np.logspace(bottom, top, min(count, 40 if whole_range else 13))
        # Between x's own scale and that of 1 or the output, there is nothing to be found.
        steps = np.logspace(bottom, top, count)
        return steps if count <= 160 else np.concatenate([steps[:80], steps[-80:]])
