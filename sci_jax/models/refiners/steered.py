"""The steered refiner: the plain one's loop, with a network inside that is trained through it.

After each shrinkage the network corrects the frames, predicts their variance, and sets the next step's σ and frame
weights. Every round is trained to give an answer, so any number of rounds may be run.
"""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from flax.core import unfreeze
from jaxtyping import Array, Float

from sci_jax.errors import InputError
from sci_jax.models.base import Estimate, Runtime, require_positive
from sci_jax.models.filters import blur
from sci_jax.models.refiners import optical_flow, special_masks
from sci_jax.models.refiners.admm import Problem, State, StepParameters, data_step, deviation_of
from sci_jax.models.refiners.base import register_refiner
from sci_jax.models.refiners.plain import GroupRefiner
from sci_jax.models.refiners.steering import Steering, compressed, within
from sci_jax.models.refiners.velocity_search import with_missed_velocities
from sci_jax.physics.operator import sum_frames
from sci_jax.types import Features, Frames, Snapshots, Video

FINE_INPUTS = 9
SMOOTH_INPUTS = 3
OUTPUTS = 6
TABLES = ("knobs", "biases")  # weights with a row for each distinct round
WARP_TAPS = 4  # of a Lanczos filter; six score the same on held-out clips
SETTLING_STEPS = 4.0  # before training, σ falls most of the way in this many steps
QUIET_CHANGE = 6e-4  # a round that changes less than this everywhere is the last
QUIET_SHARE_OF_NOISE = 0.22


class SteeredState(NamedTuple):
    admm: State
    log_variance: Frames
    frame_weights: Frames
    share_factors: Snapshots | None
    sigma_factors: Frames
    memory: Features
    flow: optical_flow.Flow | None


def learned_parameters(knobs: Float[Array, "6"], scheduled_sigma: Array | float) -> StepParameters:
    """From a stored row. Zeros give about the plain loop, and no values make it diverge where nothing is denoised."""
    sigma, momentum, relaxation, dual_decay, rho, final_rho = 2 * knobs
    plain = StepParameters(scheduled_sigma)
    momentum = 0.9 * nn.sigmoid(momentum + 0.5)
    dual_decay = nn.sigmoid(dual_decay + 3)
    least = 1 + 0.4 * dual_decay
    most = 1 + dual_decay / (1 + dual_decay) + 1 / (1 + 2 * momentum)
    relaxation = least + (most - least) * nn.sigmoid(relaxation + 0.8)
    rhos = plain.rho * jnp.exp(rho), plain.final_rho * jnp.exp(final_rho)
    return StepParameters(jnp.exp(sigma) * plain.sigma, momentum, relaxation, dual_decay, *rhos)


def _has_settled(change: Frames, frame_noise: Snapshots) -> Array:
    """It is judged in small areas, so that one moving speck keeps a dark picture going."""
    power = blur(sum_frames(change**2) / change.shape[1], 8)
    return (power < QUIET_CHANGE**2 + (QUIET_SHARE_OF_NOISE * frame_noise) ** 2).all()


def _network_inputs(
    problem: Problem, first: Estimate, before: Frames, noisy: Frames, clean: Frames, aggregation_weights: Frames
) -> tuple[list[Frames], list[Frames]]:
    """The fine maps and the smooth ones, each of about unit size."""
    differences = [
        noisy - clean,
        first.frames - clean,
        2 * (clean - before),
        2 * (problem.project(clean, jnp.zeros(())) - clean),
        clean - blur(clean, 1),
        0.3 * (clean - sum_frames(clean)[:, None] / clean.shape[1]),
    ]
    fine = [*map(compressed, differences), compressed(0.1 * clean) - 1, 2 * problem.mask - 1]
    fine.append(0.4 * (2 * jnp.log(deviation_of(first))) + 3.5)
    noise = jnp.broadcast_to(compressed(problem.frame_noise)[:, None], clean.shape)
    return fine, [noise, jnp.log1p(aggregation_weights) - 2, jnp.full_like(clean, jnp.log(clean.shape[1] / 8))]


def _as_video(frames: Frames) -> Video:
    return jax.lax.collapse(frames, 0, 2)


def _aligned(noisy: Frames, clean: Frames, offsets: tuple[int, ...], motions: Array, runtime: Runtime) -> Features:
    """The neighbours, moved onto each frame, as tokens of 2x2 pixels. A pixel holds how each neighbour differs, and
    what denoising removed there, which is where that neighbour's measurement disagrees with the prior."""
    both = jnp.stack([_as_video(clean), _as_video(noisy - clean)], -1)
    own = optical_flow.cells_of(both * jnp.array([1.0, 0.0], both.dtype))

    def in_cells(neighbour: tuple[Array, optical_flow.Motion]) -> Array:
        moved, is_valid = optical_flow.warp(both, *neighbour, WARP_TAPS)
        return jnp.where(is_valid, moved - own, 0)

    def in_tokens(cells: Array) -> Array:
        return rearrange(cells, "n ... h w (y p) (x q) -> ... (h y) (w x) (n p q)", y=2, x=2)

    neighbours = jnp.array(offsets), motions
    if runtime.cpu_kernels:  # loops make XLA compute each stage once and in vectors, and not again inside every reader
        cells = jax.lax.map(in_cells, neighbours)
        tokens = jax.lax.map(lambda frame: in_tokens(cells[:, frame]), jnp.arange(len(both)))
    else:
        tokens = in_tokens(jax.vmap(in_cells)(neighbours))
    return tokens.reshape(*clean.shape[:2], *tokens.shape[1:])


@register_refiner("steered")
class SteeredRefiner(GroupRefiner):
    """The shipped refiner. Each step of a round has its own network, which all but the first rounds share."""

    rounds: int = dataclasses.field(default=6, kw_only=True)
    first_level: float = 0.04  # both are only where training starts
    last_level: float = 0.016
    channels: int = 32
    depth: int = 2
    token: int = 2
    coarse_channels: int = 96  # of one more block, at half the resolution; 0 leaves it out
    distinct_rounds: int = 8  # with parameters and a bias of their own; later rounds repeat the last, and are averaged
    unshared_rounds: int = 0  # the first rounds have networks of their own
    stops_early: bool = True  # once the frames no longer change, as in a dark or blank tile
    neighbours: tuple[int, ...] = ()  # frames at these offsets are shown to the network, moved along the optical flow
    preconditioned: bool = False  # the data step makes up for a grey mask's low contrast
    interpolates_motion: bool = False  # the start under any regular code is interpolated, and only where things move
    round_cost: ClassVar[float] = 0.5

    def __post_init__(self) -> None:
        require_positive(self, "channels", "depth", "token", "distinct_rounds")
        if self.neighbours and (self.token != 2 or 0 in self.neighbours):
            raise InputError("a refiner with neighbours needs a token of 2, and offsets other than 0")
        if self.unshared_rounds < 0:
            raise InputError(f"the refiner's unshared_rounds must be zero or more, not {self.unshared_rounds}")
        super().__post_init__()

    def setup(self) -> None:
        def draw(key: Array) -> Any:
            picture = jnp.zeros((1, 2, 1, 1))
            memory = jnp.zeros((1, 2, 2, 2, self.channels))
            aligned = jnp.zeros((1, 2, 2, 2, 8 * len(self.neighbours))) if self.neighbours else None
            smooth = [picture] * (SMOOTH_INPUTS + self.preconditioned)
            inputs = [picture] * FINE_INPUTS, smooth, aligned, memory, jnp.zeros(self.channels)
            tables = {
                "knobs": jnp.zeros((self.distinct_rounds, len(StepParameters._fields))),
                "biases": jnp.zeros((self.distinct_rounds, self.channels)),
            }
            return self._network().init(key, *inputs)["params"] | tables

        # Plain weights, so that JAX's own loops can use them. `blocks` tells the optimiser that they are stacked.
        self.of_steps = self.param("blocks", lambda key: jax.vmap(draw)(jax.random.split(key, self.steps)))
        if self.unshared_rounds:
            networks = {name: weights for name, weights in self.of_steps.items() if name not in TABLES}
            copies = jax.tree.map(lambda each: jnp.broadcast_to(each, (self.unshared_rounds, *each.shape)), networks)
            self.of_rounds = self.param("phases", lambda _: {"blocks": copies})["blocks"]

    @nn.nowrap
    def _weights_of_round(self, number: Array) -> Any:
        def choose(own: Array, shared: Array) -> Array:
            return jnp.where(number < len(own), jnp.take(own, number, 0, mode="clip"), shared)

        if not self.unshared_rounds:
            return self.of_steps
        own = unfreeze(self.of_rounds)
        shared = unfreeze(self.of_steps)
        return shared | jax.tree.map(choose, own, {name: shared[name] for name in own})

    @nn.nowrap
    def _network(self) -> Steering:
        outputs = OUTPUTS + self.preconditioned
        return Steering(outputs, self.token, self.depth, self.coarse_channels, self.runtime, parent=None)

    def __call__(self, y: Snapshots, mask: Frames, noise: Snapshots, first: Estimate) -> Estimate:
        if self.is_initializing():
            return first  # `setup` has made the weights
        code_start = special_masks.regular_code_start if self.interpolates_motion else special_masks.raster_code_start
        first = first._replace(frames=code_start(first.frames, y, mask))
        key = jax.random.key(0, impl="threefry2x32")
        problem = Problem.around(first, y, mask, noise)

        def one_round(number: Array, state: SteeredState, mean: Estimate) -> tuple[SteeredState, Estimate, Array]:
            after, answer = self._round(problem, first, state, number, key)
            share = 1 / jnp.maximum(number + 2 - self.distinct_rounds, 1)
            mean = jax.tree.map(lambda old, new: old + share * (new - old), mean, answer)
            return after, mean, self.stops_early & _has_settled(answer.frames - state.admm.frames, problem.frame_noise)

        def unless_settled(number: Array, carry: tuple[SteeredState, Estimate, Array]) -> Any:
            state, mean, has_settled = carry
            return jax.lax.cond(has_settled, lambda: carry, lambda: one_round(number, state, mean))

        state = self.start(first)
        start = state, Estimate(first.frames, state.log_variance), jnp.array(False)
        body = jax.checkpoint(unless_settled, prevent_cse=False) if self.runtime.remat else unless_settled
        _, answer, _ = jax.lax.fori_loop(0, self.rounds, body, start)
        if first.log_variance is None:
            return Estimate(answer.frames)
        variance = jnp.exp(answer.log_variance) + special_masks.twin_variance(answer.frames, mask)
        return Estimate(answer.frames, jnp.log(variance))

    def start(self, first: Estimate) -> SteeredState:
        """The state before the first round."""
        snapshots, frames, *size = first.frames.shape
        deviation = deviation_of(first)
        tokens = [2 * math.ceil(side / (2 * self.token)) for side in size]  # even, for the coarse block
        memory = jnp.zeros((snapshots, frames, *tokens, self.channels), self.runtime.dtype)
        flow = optical_flow.first_flow(jax.lax.stop_gradient(_as_video(first.frames))) if self.neighbours else None
        ones = jnp.ones_like(deviation)
        shares = ones[:, 0] if self.preconditioned else None
        return SteeredState(State.at(first.frames), 2 * jnp.log(deviation), deviation, shares, ones, memory, flow)

    def advance(
        self, y: Snapshots, mask: Frames, noise: Snapshots, first: Estimate, state: Any, numbers: Array, key: Array
    ) -> tuple[SteeredState, Estimate]:
        """Run the rounds with these `numbers`, counted from 0. Their answers are stacked on a leading axis."""
        problem = Problem.around(first, y, mask, noise)
        return jax.lax.scan(lambda state, number: self._round(problem, first, state, number, key), state, numbers)

    @nn.nowrap
    def _round(
        self, problem: Problem, first: Estimate, state: SteeredState, number: Array, key: Array
    ) -> tuple[SteeredState, Estimate]:
        flow = state.flow
        if flow is not None:
            measured = jax.lax.stop_gradient((problem.y, problem.mask, deviation_of(first)))
            flow = jax.lax.cond(number == 0, with_missed_velocities, lambda flow, *_: flow, flow, *measured)
            flow = optical_flow.improved(*jax.lax.stop_gradient((_as_video(state.admm.frames), flow)))
            motions = optical_flow.motions_to(flow, self.neighbours)
        matches, aggregation_weights = self.match(jax.random.fold_in(key, number), state.admm.frames, flow)
        row = jnp.minimum(number, self.distinct_rounds - 1)

        def one_step(state: SteeredState, inputs: tuple[Any, Array]) -> tuple[SteeredState, Snapshots]:
            weights, step = inputs
            unsettled = jnp.exp(-(self.steps * row + step) / SETTLING_STEPS)
            scheduled_sigma = self.last_level + (self.first_level - self.last_level) * unsettled
            p = learned_parameters(weights["knobs"][row], scheduled_sigma)
            weighted = problem.weighted_by(state.frame_weights, state.share_factors)
            before = state.admm.frames

            noisy, dual = data_step(weighted, state.admm, p)
            sigma = problem.local_sigma(p.sigma) * state.sigma_factors
            clean = self.denoise(noisy, sigma, matches, aggregation_weights, before)

            fine, smooth = _network_inputs(weighted, first, before, noisy, clean, aggregation_weights)
            if self.preconditioned:
                smooth.append(jnp.broadcast_to(jnp.log(problem.contrast)[:, None], clean.shape))
            aligned = _aligned(noisy, clean, self.neighbours, motions, self.runtime) if self.neighbours else None
            given = fine, smooth, aligned, state.memory, weights["biases"][row]
            steering: Any = self._network().apply({"params": weights}, *given)
            (shift, to_noisy, to_first, for_variance, for_weights, for_sigma, *others), memory = steering
            frames = clean + 0.05 * jnp.exp(jax.lax.stop_gradient(state.log_variance) / 4) * shift
            if self.neighbours:
                frames += others[-1]
            frames += within(1, 0.2 * to_noisy) * (noisy - clean) + within(1, 0.2 * to_first) * (first.frames - clean)
            frames = jnp.maximum(frames, 0)  # light is never negative, which settles much of a dark scene
            log_variance = 2 * jnp.log(deviation_of(first)) + within(8, for_variance)
            frame_weights = jnp.exp(jax.lax.stop_gradient(log_variance) / 2 + within(3, 0.5 * for_weights))
            shares = jnp.exp(within(2, sum_frames(others[0]) / clean.shape[1])) if self.preconditioned else None
            sigma_factors = jnp.exp(within(2, for_sigma))
            admm = State(frames, before, dual)
            after = SteeredState(admm, log_variance, frame_weights, shares, sigma_factors, memory, flow)
            return after, problem.penalty(p.final_rho, p.sigma)

        inputs = self._weights_of_round(number), jnp.arange(self.steps)
        state, penalties = jax.lax.scan(one_step, state, inputs, unroll=self.runtime.unroll)
        frames = problem.weighted_by(state.frame_weights, state.share_factors).project(state.admm.frames, penalties[-1])
        return state, Estimate(frames, state.log_variance)
