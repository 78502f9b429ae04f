"""The plain refiner: ADMM with low-rank groups of similar patches as its denoiser, as in DeSCI (Liu et al., 2019).

A patch comes back in neighbouring frames, under other bits of the mask. Each round finds groups of such patches, then
alternates the data step with shrinking each group's small singular values.
"""

import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from sci_jax.errors import InputError
from sci_jax.models.base import Estimate, require_positive
from sci_jax.models.filters import blur, separable_filter
from sci_jax.models.refiners import block_matching
from sci_jax.models.refiners.admm import Problem, State, StepParameters, data_step, deviation_of
from sci_jax.models.refiners.base import Refiner, register_refiner
from sci_jax.models.refiners.low_rank import shrink
from sci_jax.models.refiners.optical_flow import Flow
from sci_jax.types import Frames, Snapshots, Video

Matches = Int[Array, "chunk group member 3"]

FALLBACK_WEIGHT = 0.3
GUIDE_BLUR = np.array([0.3, 0.4, 0.3])
CPU_CHUNK = 32  # groups at a time, so that they stay in the cache
ACCELERATOR_CHUNK = 4096  # at most
VECTOR_WIDTH = 8  # a CPU adds a patch's rows in vectors only if they are a multiple of this long

# The result's deviation is a power law. After any change here, `python -m experiments.refiner_variance` fits it again.
FACTOR = 2.47
POWERS = {"first deviation": 0.72, "last step": 0.35, "noise": 0.14, "frames": 0.31, "rounds": 0.12}


@register_refiner("groups")
class GroupRefiner(Refiner):
    """The plain refiner. It has no weights, and is differentiable. Its defaults were chosen on held-out clips."""

    rounds: int = dataclasses.field(default=10, kw_only=True)
    steps: int = 2  # in each round, on the same groups
    patch: int = 10
    members: int = 48
    stride: int = 14  # between groups; their members fill the gaps
    window: tuple[int, int, int] = (9, 13, 16)  # where members are sought: frames, rows and columns
    first_level: float = 0.05  # the denoiser's σ falls geometrically from this to the next
    last_level: float = 0.016

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "steps", "patch", "members", "stride")
        if len(self.window) != 3 or min(self.window) < 2 or not self.first_level >= self.last_level > 0:
            raise InputError("the refiner needs a window of three sizes over 1, and positive levels that fall")
        super().__post_init__()

    def __call__(self, y: Snapshots, mask: Frames, noise: Snapshots, first: Estimate) -> Estimate:
        if self.is_initializing():
            return first  # there are no weights to find, and tracing the rounds would delay every start
        problem = Problem.around(first, y, mask, noise)

        def one_round(state: State, inputs: tuple[Array, Array]) -> tuple[State, None]:
            key, sigmas = inputs
            matches = self.match(key, state.frames)

            def one_step(state: State, sigma: Array) -> tuple[State, None]:
                noisy, dual = data_step(problem, state, StepParameters(sigma))
                clean = self.denoise(noisy, problem.local_sigma(sigma), *matches, state.frames)
                return State(clean, state.frames, dual), None

            return jax.lax.scan(one_step, state, sigmas)

        sigmas = jnp.asarray(np.geomspace(self.first_level, self.last_level, self.rounds * self.steps), mask.dtype)
        keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), self.rounds)
        state, _ = jax.lax.scan(one_round, State.at(first.frames), (keys, sigmas.reshape(self.rounds, -1)))
        last = StepParameters(sigmas[-1])
        frames = problem.project(state.frames, problem.penalty(last.final_rho, last.sigma))
        return Estimate(frames, None if first.log_variance is None else self._log_variance(problem, first, state))

    @nn.nowrap
    def _log_variance(self, problem: Problem, first: Estimate, state: State) -> Frames:
        """2 ln(FACTOR · Π sign^power). Frames that still move have found no groups that explain them."""
        signs = {
            "first deviation": deviation_of(first),
            "last step": blur(jnp.abs(state.frames - state.previous), 4) + 1e-4,
            "noise": problem.frame_noise[:, None] + 5e-3,
            "frames": jnp.float32(state.frames.shape[1]),
            "rounds": jnp.float32(self.rounds),
        }
        self.sow("intermediates", "signs_of_error", signs)
        return 2 * sum((power * jnp.log(signs[name]) for name, power in POWERS.items()), jnp.log(FACTOR))

    @nn.nowrap
    def _side(self, frames: Array) -> int:
        """Small pictures get small patches, so that there are enough of them to choose from."""
        return min(self.patch, min(frames.shape[-2:]) // 2)

    @nn.nowrap
    def match(self, key: Array, frames: Frames, flow: Flow | None = None) -> tuple[Matches, Frames]:
        """A round's groups, and the aggregation weight of their patches on each value."""
        video = jax.lax.stop_gradient(jax.lax.collapse(frames, 0, 2))
        side = self._side(video)
        members = min(self.members, math.prod(block_matching.search_window(video.shape, side, self.window)) // 4)
        # The blur hides the mask's trace, and after it a few pixels of a patch tell as much as all of them.
        guide = separable_filter(video, GUIDE_BLUR, (1, 1), "edge")
        spacing = max(side // 3, 1)
        corners = block_matching.grid(key, video.shape, side, max(self.stride * side // self.patch, 1))
        even_chunk = math.ceil(len(corners) / math.ceil(len(corners) / ACCELERATOR_CHUNK))
        chunk = min(CPU_CHUNK, len(corners)) if self.runtime.cpu_kernels else even_chunk
        chunks = jnp.pad(corners, [(0, -len(corners) % chunk), (0, 0)]).reshape(-1, chunk, 3)
        search = side, self.window, members, spacing, flow
        found = jax.lax.map(lambda some: block_matching.match(guide, some, *search), chunks)
        # The groups that only fill the last chunk go past the last frame, where nothing is added.
        matches = found.reshape(-1, members, 3).at[len(corners) :, :, 0].set(len(video)).reshape(found.shape)
        return matches, block_matching.aggregation_weights(video.shape, matches, side).reshape(frames.shape)

    @nn.nowrap
    def denoise(
        self, noisy: Frames, sigma: Frames, matches: Matches, aggregation_weights: Frames, fallback: Frames
    ) -> Frames:
        """The weighted mean of the shrunk patches, which fades into `fallback` where there are few."""
        most_weight = aggregation_weights.max() if self.runtime.exact_sums else None
        video, video_sigma = (jax.lax.collapse(each, 0, 2) for each in (noisy, sigma))
        total = _sum_of_shrunk(video, video_sigma, matches, self._side(noisy), most_weight).reshape(noisy.shape)
        return (total + FALLBACK_WEIGHT * fallback) / (aggregation_weights + FALLBACK_WEIGHT)


def _sum_of_shrunk(video: Video, sigma: Video, matches: Matches, side: int, most_weight: Array | None) -> Video:
    frames, height, width = video.shape
    spare_columns = -side % VECTOR_WIDTH if most_weight is None else 0

    def add_chunk(total: Video, corners: Int[Array, "group member 3"]) -> tuple[Video, None]:
        frame, row, column = jnp.unstack(corners, axis=-1)
        group_sigma = sigma[frame, row + side // 2, column + side // 2].mean(1)
        members = block_matching.read(video, corners, side)
        shrunk = shrink(members.reshape(*corners.shape[:2], -1), group_sigma).reshape(members.shape)
        if most_weight is None:
            return block_matching.add(total, corners, shrunk, spare_columns), None
        return total + block_matching.exact_sum(total.shape, corners, shrunk, most_weight), None

    nothing = jnp.zeros((frames, height, width + spare_columns), video.dtype)
    return jax.lax.scan(add_chunk, nothing, matches)[0][..., :width]
