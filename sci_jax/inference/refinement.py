"""A second stage after the first, on windows of consecutive snapshots."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable, Iterator

import numpy as np

from sci_jax.inference.stage import Answers, Split, Stage, split_and_join, with_answers
from sci_jax.types import Answer, Job, stack_answers, stack_arrays

Snapshot = list[Job]  # its planes, each with its first answer

DEFAULT_CONTEXT = 3
DEFAULT_WINDOW_VOXELS = 50_000_000  # the default window holds fewer snapshots past this, to stay within 4 GiB
COMPARED_PIXELS = 256  # along each side


@dataclasses.dataclass(frozen=True)
class Window:
    snapshots: list[Snapshot]
    shares_first: bool  # with the window before
    shares_last: bool  # with the window after


@dataclasses.dataclass(frozen=True)
class Refined:
    """Answers each job with `first`, and gives the jobs and answers of up to `context` + 1 snapshots to `refiner`.

    Jobs that follow each other with the same number are the planes of one snapshot, and each plane is refined as its
    own video. A window starts on the last snapshot of the one before, which takes the mean of its two answers.
    Windows meet at fixed numbers, so a run that starts in the middle soon gives what a whole one does.
    """

    first: Stage
    refiner: Stage
    context: int | None = None

    def __call__(self, jobs: Iterable[Job]) -> Answers:
        started = (job._replace(first=answer) for job, answer in with_answers(self.first, jobs))
        snapshots = (list(planes) for _, planes in itertools.groupby(started, lambda job: job.number))
        unfinished: list[Answer] = []
        for answers, shares_last in split_and_join(self.refiner, self._windows(snapshots), _planes):
            if unfinished:
                answers[0] = list(map(_mean, unfinished, answers[0]))
            # A copy, so that the rest of its window can be freed.
            unfinished = [answer.map(np.copy) for answer in answers.pop()] if shares_last else []
            while answers:
                yield from answers.pop(0)

    def _length(self, snapshot: Snapshot) -> int:
        return 1 + neighbours_in_window(self.context, sum(job.mask.size for job in snapshot))

    def _windows(self, snapshots: Iterator[Snapshot]) -> Iterator[Window]:
        held: list[Snapshot] = []
        shares_first = False
        for snapshot in snapshots:
            if self._length(snapshot) == 1:
                yield Window([snapshot], False, False)
                continue
            if held and not continues(held[-1], snapshot):
                yield Window(held, shares_first, False)
                held = []
                shares_first = False
            elif len(held) > 1 and held[-1][0].number % (self._length(snapshot) - 1) == 0:
                yield Window(held, shares_first, True)
                held = held[-1:]
                shares_first = True
            held.append(snapshot)
        if held:
            yield Window(held, shares_first, False)


def neighbours_in_window(context: int | None, snapshot_voxels: int) -> int:
    if context is not None:
        return context
    return max(min(DEFAULT_CONTEXT, DEFAULT_WINDOW_VOXELS // snapshot_voxels - 1), 0)


def with_their_windows(places: range, neighbours: int, count: int) -> range:
    """The snapshots, among `count`, that the refined answers at these places depend on."""
    if not neighbours:
        return places
    first = (places.start - 1) // neighbours * neighbours
    last = ((places.stop - 1) // neighbours + 1) * neighbours
    return range(max(first, 0), min(last + 1, count))


def continues(earlier: Snapshot, later: Snapshot) -> bool:
    """Whether one video runs through both. Across a cut, half of each search is wasted, which costs about 0.2 dB."""
    before = _thumbnails(earlier)
    after = _thumbnails(later)
    between = np.abs(after[0] - before[-1]).mean()
    during = max(np.abs(frames[-1] - frames[0]).mean() for frames in (before, after))
    contrast = max(np.abs(frames - frames.mean((2, 3), keepdims=True)).mean() for frames in (before, after))
    # A still scene changes only by the first answer's errors, and a very fast one as much as a cut.
    return bool(between <= min(1.2 * during + 0.1 * contrast, contrast))


def _thumbnails(snapshot: Snapshot) -> np.ndarray:
    """The first and last frames, as (2, plane, h, w)."""
    step = max(snapshot[0].y.shape) // COMPARED_PIXELS + 1
    return np.stack([job.first.frames[[0, -1], ::step, ::step] for job in snapshot if job.first], 1)


def _planes(window: Window) -> Split[tuple[list[list[Answer]], bool]]:
    """One job for each plane. Their answers join as a list of planes for each snapshot."""
    length = len(window.snapshots)
    shares_last = window.shares_last

    def join(answers: Iterator[Answer]) -> tuple[list[list[Answer]], bool]:
        planes = list(answers)
        return [[plane.map(operator.itemgetter(n)) for plane in planes] for n in range(length)], shares_last

    return [_stacked(jobs, window.shares_first) for jobs in zip(*window.snapshots, strict=True)], join


def _stacked(jobs: tuple[Job, ...], shares_first: bool) -> Job:
    noise = [np.full_like(job.y, job.noise) if job.pixel_noise is None else job.pixel_noise for job in jobs]
    return jobs[0]._replace(
        y=stack_arrays([job.y for job in jobs]),
        mask=stack_arrays([job.mask for job in jobs]),
        pixel_noise=stack_arrays(noise),
        first=stack_answers([job.first for job in jobs if job.first]),
        share=sum(job.share for job in jobs[1 if shares_first else 0 :]),
    )


def _mean(a: Answer, b: Answer) -> Answer:
    variance = None if a.variance is None or b.variance is None else (a.variance + b.variance) / 2
    return Answer((a.frames + b.frames) / 2, variance)
