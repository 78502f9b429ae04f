"""A config for tests: two stages of a two-layer model, so that a run compiles in seconds."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from sci_jax import physics
from sci_jax.models import Conv, Estimate, Model, Refiner, register_model, register_refiner
from sci_jax.training import base_config, stage_config


@register_model("two-layer")
class TwoLayer(Model):
    width: int = 4

    @nn.compact
    def __call__(self, y, mask, noise):
        first = physics.project(jnp.full(mask.shape, 0.5), y, mask)
        hidden = nn.tanh(Conv(self.width, name="first")(jnp.stack([first, mask], -1)))
        return Estimate(first + Conv(1, gain=0.1, name="second")(hidden)[..., 0])


@register_refiner("nudge")
class Nudge(Refiner):
    """Each round pulls the frames towards their mean, by its own weight."""

    def setup(self):
        self.pulls = self.param("pulls", nn.initializers.zeros, (5,))

    def __call__(self, y, mask, noise, first):
        return Estimate(self.advance(y, mask, noise, first, self.start(first), jnp.arange(self.rounds), None)[0])

    def start(self, first):
        return first.frames

    def advance(self, y, mask, noise, first, state, numbers, key):
        def one_round(frames, pull):
            frames += pull * (frames.mean(1, keepdims=True) - frames)
            return frames, Estimate(frames)

        return jax.lax.scan(one_round, state, self.pulls.at[numbers].get(mode="fill", fill_value=0))


def get_config(variant=""):
    config = base_config(name="two-layer", width=4)
    config.update(batch=4, log_every=2, checkpoint_every=4, schedule=("a", "b"))
    config.data.update(crop=8, frames=(2,), synthetic_clips=4)
    config.validation.update(crops=2, crop=8)
    config.camera.update(mask="random", noise=0.01)
    stages = {"a": stage_config(steps=10, rate=0.01), "b": stage_config(steps=10, trains="second", optimizer="muon")}
    config.stages = ConfigDict(stages)
    if variant == "refiner":
        config.refiner = ConfigDict({"name": "nudge", "rounds": 2})
        config.data.snapshots = (2,)
        config.stages.b = stage_config(steps=10, trains="refiner/", loss="log_mse", window=2, long_rounds=4)
    return config
