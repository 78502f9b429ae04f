"""Small moving lights on black are solved at a lower brightness.

Such a light spends one frame on each pixel, so a scale that suits the snapshot puts its frames far above white. The
methods lose several dB there, and little on a scene that is too dim.
"""

import dataclasses
from collections.abc import Iterable

from sci_jax.inference.stage import Answers, Split, Stage, split_and_join, with_answers
from sci_jax.types import Answer, Job

DIMMING = 0.25
BRIGHT = 1.5
DARK = 0.1


def has_lights_on_black(first: Answer) -> bool:
    return bool(first.frames.max() > BRIGHT and (first.frames < DARK).mean() > 0.5)


def _scaled(answer: Answer, factor: float) -> Answer:
    return Answer(factor * answer.frames, None if answer.variance is None else factor**2 * answer.variance)


def _dimmed(job: Job) -> Job:
    return job._replace(
        y=DIMMING * job.y,
        noise=DIMMING * job.noise,
        pixel_noise=None if job.pixel_noise is None else DIMMING * job.pixel_noise,
        first=job.first and _scaled(job.first, DIMMING),
    )


@dataclasses.dataclass(frozen=True)
class RetriedDimmer:
    """For a network: a job whose answer shows such lights is solved once more."""

    inner: Stage

    def __call__(self, jobs: Iterable[Job]) -> Answers:
        for job, answer in with_answers(self.inner, jobs):
            if has_lights_on_black(answer):
                (dim,) = self.inner([_dimmed(job)._replace(share=0.0)])
                answer = _scaled(dim, 1 / DIMMING)
            yield answer


@dataclasses.dataclass(frozen=True)
class Dimmed:
    """For a refiner, whose jobs bring a first answer to judge by."""

    inner: Stage

    def __call__(self, jobs: Iterable[Job]) -> Answers:
        def split(job: Job) -> Split[Answer]:
            if job.first and has_lights_on_black(job.first):
                return [_dimmed(job)], lambda answers: _scaled(next(answers), 1 / DIMMING)
            return [job], next

        return split_and_join(self.inner, jobs, split)
