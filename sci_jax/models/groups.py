"""Refinement with low-rank groups of similar patches. The prior is that of DeSCI (Liu et al., 2019).

A patch comes back in neighbouring frames, under other bits of the mask. Each round finds groups of such patches, then
alternates two steps: move the frames onto the measurement, and shrink each group's small singular values.
"""

import copy
import dataclasses
import math
from typing import NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sci_jax import physics
from sci_jax.errors import InputError
from sci_jax.models import group_variance, patches
from sci_jax.models.base import Estimate, Frames, Snapshots, require_positive
from sci_jax.models.patches import Video
from sci_jax.models.refiner import PixelNoise, Refiner, register_refiner
from sci_jax.models.shrinkage import shrink

Chunks = Int[Array, "chunk group member 3"]

# The loop diverges unless (1 + 2 · MOMENTUM) · (OVERSHOOT − 1.5) < 1, which is its bound when nothing is shrunk.
MOMENTUM, OVERSHOOT = 0.7, 1.75
USUAL_DEVIATION = 0.03  # of a first estimate; it stands in where the model predicts none
DOUBT_POWER = 0.3  # how the level grows with the first estimate's deviation
NOISE_LEVEL, STEP_SLACK, LAST_SLACK = 0.75, 0.35, 30.0  # how far noise raises the level, and loosens the fit to y
LEAST_EXPOSURE, LEAST_COVER = 1e-2, 0.3
GUIDE_BLUR = np.array([0.3, 0.4, 0.3])
CPU_CHUNK, ACCELERATOR_CHUNK = 32, 2048  # groups at a time; on a CPU they stay in the cache
VECTOR_WIDTH = 8  # a CPU adds a patch's rows in vectors only if they are a multiple of this long


class State(NamedTuple):
    frames: Frames
    before: Frames  # the frames one step earlier
    owed: Snapshots  # the sum of all residuals so far: what the groups keep taking away from y


class Problem:
    """What stays fixed while the frames change."""

    def __init__(self, y: Snapshots, mask: Frames, noise: PixelNoise, deviation: Frames) -> None:
        self.y, self.mask, self.noise = y, mask, noise
        self._spread_by(deviation)
        self.doubt = (patches.blur(deviation, 4) / USUAL_DEVIATION) ** DOUBT_POWER
        self.frame_noise = noise / jnp.sqrt(patches.blur(physics.gram(mask), 4) + LEAST_EXPOSURE)

    def _spread_by(self, deviation: Frames) -> None:
        self.spread = self.mask * deviation / deviation.mean(1, keepdims=True)  # most goes to the least sure frames
        self.exposure = physics.forward(self.spread, self.mask) + LEAST_EXPOSURE

    def spreading_by(self, deviation: Frames) -> Self:
        """The same problem, with a residual shared among the frames in proportion to `deviation`."""
        changed = copy.copy(self)
        changed._spread_by(deviation)
        return changed

    def levels(self, level: Array) -> tuple[Frames, Snapshots]:
        """The level at each value of the frames, and the noise's variance in units of it."""
        with_noise = jnp.hypot(level, NOISE_LEVEL * self.frame_noise)
        return with_noise[:, None] * self.doubt, (self.noise / with_noise) ** 2

    def residual(self, frames: Frames) -> Snapshots:
        return self.y - physics.forward(frames, self.mask)

    def project(self, frames: Frames, slack: Snapshots) -> Frames:
        return frames + self.spread * (self.residual(frames) / (self.exposure + slack))[:, None]


@register_refiner("groups")
class GroupRefiner(Refiner):
    """It has no weights. Its defaults were chosen on held-out clips."""

    rounds: int = dataclasses.field(default=10, kw_only=True)
    steps: int = 2  # in each round, on the same groups
    patch: int = 10
    members: int = 48
    stride: int = 14  # between groups; their members fill the gaps
    window: tuple[int, int, int] = (9, 13, 16)  # where members are sought: frames, rows and columns
    first_level: float = 0.05  # the noise that shrinking removes; it falls geometrically
    last_level: float = 0.016

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "steps", "patch", "members", "stride")
        if len(self.window) != 3 or min(self.window) < 2 or not self.first_level >= self.last_level > 0:
            raise InputError("the refiner needs a window of three sizes over 1, and positive levels that fall")
        super().__post_init__()

    def __call__(self, y: Snapshots, mask: Frames, noise: PixelNoise, first: Estimate) -> Estimate:
        if self.is_initializing():
            return first  # there are no weights to find, and tracing the rounds would delay every start
        deviation = deviation_of(first)
        problem = Problem(y, mask, noise, deviation)

        def one_round(state: State, inputs: tuple[Array, Array]) -> tuple[State, None]:
            key, levels = inputs
            groups, cover = self.groups_and_cover(key, state.frames)
            return jax.lax.scan(lambda s, level: (self._step(problem, groups, cover, s, level), None), state, levels)

        levels = jnp.asarray(np.geomspace(self.first_level, self.last_level, self.rounds * self.steps), mask.dtype)
        inputs = jax.random.split(jax.random.key(0, impl="threefry2x32"), self.rounds), levels.reshape(self.rounds, -1)
        state, _ = jax.lax.scan(one_round, State(first.frames, first.frames, jnp.zeros_like(y)), inputs)
        frames = problem.project(state.frames, LAST_SLACK * problem.levels(levels[-1])[1])
        if first.log_variance is None:
            return Estimate(frames)
        signs = group_variance.signs_of_error(deviation, state.frames - state.before, problem.frame_noise, self.rounds)
        self.sow("intermediates", "signs_of_error", signs)
        return Estimate(frames, group_variance.log_variance(signs))

    @nn.nowrap
    def _side(self, frames: Array) -> int:
        """Small pictures get small patches, so that there are enough of them to choose from."""
        return min(self.patch, min(frames.shape[-2:]) // 2)

    @nn.nowrap
    def find_groups(self, key: Array, video: Video) -> Chunks:
        side = self._side(video)
        candidates = math.prod(patches.search_window(video.shape, side, self.window))
        members = min(self.members, candidates // 4)
        # The blur hides the mask's trace, and after it a few pixels of a patch tell as much as all of them.
        guide, spacing = patches.separable_filter(video, GUIDE_BLUR, (1, 1), "edge"), max(side // 3, 1)
        corners = patches.grid(key, video.shape, side, max(self.stride * side // self.patch, 1))
        count = len(corners)
        chunk = min(CPU_CHUNK if self.runtime.cpu_kernels else ACCELERATOR_CHUNK, count)
        chunks = jnp.pad(corners, [(0, -count % chunk), (0, 0)]).reshape(-1, chunk, 3)
        groups = jax.lax.map(lambda some: patches.match(guide, some, side, self.window, members, spacing), chunks)
        # The groups that only fill the last chunk go past the last frame, where nothing is added.
        return groups.reshape(-1, members, 3).at[count:, :, 0].set(len(video)).reshape(groups.shape)

    @nn.nowrap
    def groups_and_cover(self, key: Array, frames: Frames) -> tuple[Chunks, Frames]:
        """A round's groups, and the weight of their patches on each value."""
        video = jax.lax.stop_gradient(_as_video(frames))
        groups = self.find_groups(key, video)
        return groups, patches.cover(video.shape, groups, self._side(video)).reshape(frames.shape)

    @nn.nowrap
    def denoise(self, noisy: Frames, levels: Frames, groups: Chunks, cover: Frames, fallback: Frames) -> Frames:
        """The mean of the shrunk patches, which fades into `fallback` where there are few."""
        most_cover = cover.max() if self.runtime.exact_sums else None
        total = _sum_of_shrunk(_as_video(noisy), _as_video(levels), groups, self._side(noisy), most_cover)
        return (total.reshape(noisy.shape) + LEAST_COVER * fallback) / (cover + LEAST_COVER)

    @nn.nowrap
    def _step(self, problem: Problem, groups: Chunks, cover: Frames, state: State, level: Float[Array, ""]) -> State:
        levels, relative_variance = problem.levels(level)
        slack = STEP_SLACK * relative_variance
        ahead = state.frames + MOMENTUM * (state.frames - state.before)
        change = (problem.residual(ahead) - slack * state.owed) / (problem.exposure + slack)
        noisy = ahead + problem.spread * (state.owed + OVERSHOOT * change)[:, None]
        return State(self.denoise(noisy, levels, groups, cover, state.frames), state.frames, state.owed + change)


def deviation_of(first: Estimate) -> Frames:
    if first.log_variance is None:
        return jnp.full_like(first.frames, USUAL_DEVIATION)
    return jnp.exp(jnp.clip(first.log_variance / 2, -10, 0))


def _as_video(frames: Frames) -> Video:
    return frames.reshape(-1, *frames.shape[2:])


def _sum_of_shrunk(video: Video, levels: Video, groups: Chunks, side: int, most_cover: Array | None) -> Video:
    frames, height, width = video.shape
    spare_columns = -side % VECTOR_WIDTH if most_cover is None else 0

    def add_chunk(total: Video, corners: Int[Array, "group member 3"]) -> tuple[Video, None]:
        frame, row, column = jnp.unstack(corners, axis=-1)
        level = levels[frame, row + side // 2, column + side // 2].mean(1)
        members = patches.read(video, corners, side)
        shrunk = shrink(members.reshape(*corners.shape[:2], -1), level).reshape(members.shape)
        if most_cover is None:
            return patches.add(total, corners, shrunk, spare_columns), None
        return total + patches.exact_sum(total.shape, corners, shrunk, most_cover), None

    nothing = jnp.zeros((frames, height, width + spare_columns), video.dtype)
    return jax.lax.scan(add_chunk, nothing, groups)[0][..., :width]
