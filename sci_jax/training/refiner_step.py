"""One compiled training step of a refiner: run the fixed model, then the rounds, with an update every few of them.

The gradient runs through one window of rounds, and the next window goes on from where that ended. Nothing is kept from
one step to the next, so a run resumes and shards as a model's does.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array
from ml_collections import ConfigDict

from sci_jax.data.exposure import Recording
from sci_jax.models import Estimate, Model, Refiner
from sci_jax.models.weights import split_weights
from sci_jax.training.batches import BATCH_SPEC, Batch, as_snapshots, example_keys, record
from sci_jax.training.losses import LOSSES
from sci_jax.training.step import TrainState, jit_step, trained_part, updated
from sci_jax.types import Weights

CUT_SHORT = 0.2  # of the examples start from an earlier phase, as they do under `--phases`


def _first_estimates(model: Model, weights: Weights, recordings: Recording, keys: Array) -> Estimate:
    _, y, mask, noise, _ = jax.tree.map(as_snapshots, recordings)
    estimate = model.run(weights, y, mask, noise)
    phases = estimate.phases or jax.tree.map(lambda array: array[None], estimate)
    count = len(phases.frames)
    luck = jax.vmap(jax.random.uniform)(keys)
    chosen = jnp.minimum(1 + (count - 1) * luck / CUT_SHORT, count - 1).astype(int)
    return jax.tree.map(lambda each: each.reshape(count, *recordings.mask.shape)[chosen, jnp.arange(len(keys))], phases)


def make_refiner_step(model: Model, refiner: Refiner, config: ConfigDict, stage: ConfigDict, mesh: Mesh) -> Any:
    """It is called as the step of `make_step` is. Its loss is the mean over the refiner's usual rounds."""
    usual_windows, long_windows = (-(-rounds // stage.window) for rounds in (refiner.rounds, stage.long_rounds))

    def call(weights: Weights, method: str, *arguments: Any) -> Any:
        return refiner.apply({"params": unflatten_dict(split_weights(weights)[1], sep=".")}, *arguments, method=method)

    def on_each_device(
        state: TrainState, batch: Batch, keys: Array, windows: Array, rate: Array
    ) -> tuple[TrainState, Array]:
        part, keys = jax.tree.map(lambda array: array[0], (batch, keys))
        recordings = record(config.camera, keys, part)
        for_phase, for_groups = (jax.vmap(jax.random.fold_in, (0, None))(keys, use) for use in (100, 101))
        first = _first_estimates(model, split_weights(state.weights)[0], recordings, for_phase)

        def one_window(window: Array, carry: tuple[TrainState, Any, Array]) -> tuple[TrainState, Any, Array]:
            state, progress, total = carry
            numbers = stage.window * window + jnp.arange(stage.window)

            def loss_and_progress(trained: Weights) -> tuple[Array, Any]:
                def one_example(seen: Recording, first: Estimate, progress: Any, key: Array) -> tuple[Array, Any]:
                    given = seen.y, seen.mask, seen.pixel_noise, first, progress, numbers, key
                    progress, answers = call(state.weights | trained, "advance", *given)
                    last = jax.tree.map(lambda each: each[-1], answers)
                    return LOSSES[stage.loss](last._replace(phases=answers), seen.frames), progress

                losses, after = jax.vmap(one_example)(recordings, first, progress, for_groups)
                return losses.mean(), after

            differentiated = jax.value_and_grad(loss_and_progress, has_aux=True)
            (loss, progress), gradients = differentiated(trained_part(state.weights, stage))
            loss, gradients = jax.lax.pmean((loss, gradients), "batch")
            total += jnp.where(window < usual_windows, loss / usual_windows, 0)
            return updated(state, stage, loss, gradients, rate), progress, total

        progress = jax.vmap(lambda first: call(state.weights, "start", first))(first)
        state, _, loss = jax.lax.fori_loop(0, windows, one_window, (state, progress, jnp.zeros(())))
        return state, loss

    # Left to itself, the compiler would gather the whole batch on each device to read its patches.
    whole = PartitionSpec()
    specs = whole, BATCH_SPEC, BATCH_SPEC, whole, whole
    sharded = jax.shard_map(on_each_device, mesh=mesh, in_specs=specs, out_specs=whole, check_vma=False)

    def step(state: TrainState, batch: Batch, number: Array, rate: Array) -> tuple[TrainState, Array]:
        keys = example_keys(config, number, batch)
        is_long = jax.random.uniform(jax.random.fold_in(keys[0, 0], 102)) < stage.long_share
        return sharded(state, batch, keys, jnp.maximum(usual_windows, is_long * long_windows), rate)

    return jit_step(step, mesh)
