"""The loop of groups, steered by a network that is trained through it.

After each shrinkage the network corrects the frames, predicts their variance, and sets the next step's levels and its
shares of the residual. Every round is trained to give an answer, so any number of rounds may be run.
"""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sci_jax.models import patches, raster_codes, twin_frames
from sci_jax.models.base import Estimate, Features, Frames, Snapshots, require_positive
from sci_jax.models.groups import LAST_SLACK, STEP_SLACK, Chunks, GroupRefiner, Problem, deviation_of
from sci_jax.models.refiner import PixelNoise, register_refiner
from sci_jax.models.steering import Steering
from sci_jax.physics.operator import sum_frames

FINE_INPUTS, SMOOTH_INPUTS, OUTPUTS = 9, 3, 6
SETTLING_STEPS = 4.0  # before training, the level falls most of the way in this many steps
QUIET_CHANGE, QUIET_SHARE_OF_NOISE = 6e-4, 0.22  # a round that changes less than this everywhere is the last


class State(NamedTuple):
    frames: Frames
    before: Frames  # the frames one step earlier
    owed: Snapshots  # a leaky sum of the residuals so far
    log_variance: Frames
    shares: Frames  # of a residual, up to a factor
    level_factors: Frames
    memory: Features


class Knobs(NamedTuple):
    """One step's learned numbers."""

    level: Array
    momentum: Array
    overshoot: Array
    kept_debt: Array
    step_slack: Array
    last_slack: Array

    @classmethod
    def bounded(cls, free: Float[Array, "6"]) -> "Knobs":
        """Zeros give about the plain loop, and no values make it diverge where nothing is shrunk."""
        level, momentum, overshoot, kept_debt, step_slack, last_slack = 2 * free
        momentum, kept_debt = 0.9 * nn.sigmoid(momentum + 0.5), nn.sigmoid(kept_debt + 3)
        least, most = 1 + 0.4 * kept_debt, 1 + kept_debt / (1 + kept_debt) + 1 / (1 + 2 * momentum)
        overshoot = least + (most - least) * nn.sigmoid(overshoot + 0.8)
        slacks = STEP_SLACK * jnp.exp(step_slack), LAST_SLACK * jnp.exp(last_slack)
        return cls(jnp.exp(level), momentum, overshoot, kept_debt, *slacks)


def _compressed(difference: Frames) -> Frames:
    """Linear up to a few grey levels, then like a root."""
    scaled = 100 * difference
    return scaled * jax.lax.rsqrt(1 + jnp.abs(scaled))


def _within(bound: float, value: Array) -> Array:
    return bound * jnp.tanh(value / bound)


def _has_settled(change: Frames, frame_noise: Snapshots) -> Array:
    """It is judged in small areas, so that one moving speck keeps a dark picture going."""
    power = patches.blur(sum_frames(change**2) / change.shape[1], 8)
    return (power < QUIET_CHANGE**2 + (QUIET_SHARE_OF_NOISE * frame_noise) ** 2).all()


@register_refiner("steered")
class SteeredRefiner(GroupRefiner):
    """Each step of a round has its own network, which all rounds share."""

    rounds: int = dataclasses.field(default=6, kw_only=True)
    first_level: float = 0.04  # both are only where training starts
    last_level: float = 0.016
    channels: int = 32
    depth: int = 2
    token: int = 2
    coarse_channels: int = 96  # of one more block, at half the resolution; 0 leaves it out
    distinct_rounds: int = 8  # with knobs and a bias of their own; later rounds repeat the last, and are averaged
    stops_early: bool = True  # once the frames no longer change, as in a dark or blank tile
    round_cost: ClassVar[float] = 0.5

    def __post_init__(self) -> None:
        require_positive(self, "channels", "depth", "token", "distinct_rounds")
        super().__post_init__()

    def setup(self) -> None:
        def draw(key: Array) -> Any:
            picture, memory = jnp.zeros((1, 2, 1, 1)), jnp.zeros((1, 2, 2, 2, self.channels))
            inputs = [picture] * FINE_INPUTS, [picture] * SMOOTH_INPUTS, memory, jnp.zeros(self.channels)
            tables = {
                "knobs": jnp.zeros((self.distinct_rounds, len(Knobs._fields))),
                "biases": jnp.zeros((self.distinct_rounds, self.channels)),
            }
            return self._network().init(key, *inputs)["params"] | tables

        # Plain weights, so that JAX's own loops can use them. `blocks` tells the optimiser that they are stacked.
        self.of_steps = self.param("blocks", lambda key: jax.vmap(draw)(jax.random.split(key, self.steps)))

    @nn.nowrap
    def _network(self) -> Steering:
        return Steering(OUTPUTS, self.token, self.depth, self.coarse_channels, self.runtime, parent=None)

    def __call__(self, y: Snapshots, mask: Frames, noise: PixelNoise, first: Estimate) -> Estimate:
        if self.is_initializing():
            return first  # `setup` has made the weights
        first = first._replace(frames=raster_codes.steadied(first.frames, y, mask))
        key, problem = jax.random.key(0, impl="threefry2x32"), Problem(y, mask, noise, deviation_of(first))

        def one_round(number: Array, state: State, mean: Estimate) -> tuple[State, Estimate, Array]:
            after, answer = self._round(problem, first, state, number, key)
            share = 1 / jnp.maximum(number + 2 - self.distinct_rounds, 1)
            mean = jax.tree.map(lambda old, new: old + share * (new - old), mean, answer)
            return after, mean, self.stops_early & _has_settled(answer.frames - state.frames, problem.frame_noise)

        def unless_settled(number: Array, carry: tuple[State, Estimate, Array]) -> tuple[State, Estimate, Array]:
            state, mean, has_settled = carry
            return jax.lax.cond(has_settled, lambda: carry, lambda: one_round(number, state, mean))

        state = self.start(first)
        start = state, Estimate(state.frames, state.log_variance), jnp.array(False)
        _, answer, _ = jax.lax.fori_loop(0, self.rounds, unless_settled, start)
        if first.log_variance is None:
            return Estimate(answer.frames)
        variance = jnp.exp(answer.log_variance) + twin_frames.unseen_variance(answer.frames, mask)
        return Estimate(answer.frames, jnp.log(variance))

    def start(self, first: Estimate) -> State:
        """The state before the first round."""
        (snapshots, frames, *size), deviation = first.frames.shape, deviation_of(first)
        tokens = [2 * math.ceil(side / (2 * self.token)) for side in size]  # even, for the coarse block
        memory = jnp.zeros((snapshots, frames, *tokens, self.channels), self.runtime.dtype)
        owed, factors = jnp.zeros_like(first.frames[:, 0]), jnp.ones_like(deviation)
        return State(first.frames, first.frames, owed, 2 * jnp.log(deviation), deviation, factors, memory)

    def advance(
        self, y: Snapshots, mask: Frames, noise: PixelNoise, first: Estimate, state: State, numbers: Array, key: Array
    ) -> tuple[State, Estimate]:
        """Run the rounds with these `numbers`, counted from 0. Their answers are stacked on a leading axis."""
        problem = Problem(y, mask, noise, deviation_of(first))
        return jax.lax.scan(lambda state, number: self._round(problem, first, state, number, key), state, numbers)

    @nn.nowrap
    def _round(
        self, problem: Problem, first: Estimate, state: State, number: Array, key: Array
    ) -> tuple[State, Estimate]:
        groups, cover = self.groups_and_cover(jax.random.fold_in(key, number), state.frames)
        row = jnp.minimum(number, self.distinct_rounds - 1)

        def one_step(state: State, inputs: tuple[Any, Array]) -> tuple[State, Snapshots]:
            weights, step = inputs
            unsettled = jnp.exp(-(self.steps * row + step) / SETTLING_STEPS)
            knobs = Knobs.bounded(weights["knobs"][row])
            level = knobs.level * (self.last_level + (self.first_level - self.last_level) * unsettled)
            state = self._steered_step(problem, first, groups, cover, state, knobs._replace(level=level), weights, row)
            return state, knobs.last_slack * problem.levels(level)[1]

        inputs = self.of_steps, jnp.arange(self.steps)
        state, slacks = jax.lax.scan(one_step, state, inputs, unroll=self.runtime.unroll)
        frames = problem.spreading_by(state.shares).project(state.frames, slacks[-1])
        return state, Estimate(frames, state.log_variance)

    @nn.nowrap
    def _steered_step(
        self,
        problem: Problem,
        first: Estimate,
        groups: Chunks,
        cover: Frames,
        state: State,
        knobs: Knobs,
        weights: Any,
        row: Array,
    ) -> State:
        problem = problem.spreading_by(state.shares)
        levels, relative_variance = problem.levels(knobs.level)
        slack, owed = knobs.step_slack * relative_variance, knobs.kept_debt * state.owed
        ahead = state.frames + knobs.momentum * (state.frames - state.before)
        change = (problem.residual(ahead) - slack * owed) / (problem.exposure + slack)
        noisy = ahead + problem.spread * (owed + knobs.overshoot * change)[:, None]
        clean = self.denoise(noisy, levels * state.level_factors, groups, cover, state.frames)

        first_log_variance = 2 * jnp.log(deviation_of(first))
        differences = [
            noisy - clean,
            first.frames - clean,
            2 * (clean - state.frames),
            2 * (problem.project(clean, jnp.zeros(())) - clean),
            clean - patches.blur(clean, 1),
            0.3 * (clean - sum_frames(clean)[:, None] / clean.shape[1]),
        ]
        fine = [*map(_compressed, differences), _compressed(0.1 * clean) - 1, 2 * problem.mask - 1]
        fine.append(0.4 * first_log_variance + 3.5)
        noise = jnp.broadcast_to(_compressed(problem.frame_noise)[:, None], cover.shape)
        smooth = [noise, jnp.log1p(cover) - 2, jnp.full_like(cover, jnp.log(cover.shape[1] / 8))]
        steering: Any = self._network().apply({"params": weights}, fine, smooth, state.memory, weights["biases"][row])
        (shift, to_noisy, to_first, variance, share, level), memory = steering

        frames = clean + 0.05 * jnp.exp(jax.lax.stop_gradient(state.log_variance) / 4) * shift
        frames += _within(1, 0.2 * to_noisy) * (noisy - clean) + _within(1, 0.2 * to_first) * (first.frames - clean)
        frames = jnp.maximum(frames, 0)  # light is never negative, which settles much of a dark scene
        log_variance = first_log_variance + _within(8, variance)
        shares = jnp.exp(jax.lax.stop_gradient(log_variance) / 2 + _within(3, 0.5 * share))
        return State(frames, state.frames, owed + change, log_variance, shares, jnp.exp(_within(2, level)), memory)
