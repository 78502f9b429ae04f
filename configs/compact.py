"""The compact network: Muon, a fresh mask for each example, several frame counts.

    python -m sci_jax.main --config configs/compact.py[:VARIANT] --config.data.source=CLIPS

(none)  8 phases of 128 channels, for 15 minutes on a GPU. Not yet run at this size.
cpu     6 phases of 64 channels from random weights, for two CPU hours.
onward  two more CPU hours for the shipped network. Give it a seed that it has not seen.
sparse  50 more minutes, with far more tracers and long codes, which the network is slowest to learn.
tiny    a check of the pipeline in about two CPU minutes.

Train on from given weights with --config.init_from=FILE or =shipped. For a budget in steps, set
--config.stages.main.steps=N --config.stages.main.minutes=0.
"""

from ml_collections import ConfigDict

from sci_jax import InputError
from sci_jax.training import base_config, stage_config


def get_config(variant: str = "") -> ConfigDict:
    config = base_config(name="compact", phases=8, channels=128, patch=4)
    config.stages.main = stage = stage_config(
        loss="log_mse", optimizer="muon", rate=6e-3, warmup_steps=200, minutes=15.0
    )
    config.update(batch=12, checkpoint_every=4000, weights_dtype="float16")
    config.data.update(frames=(8, 2, 4, 10, 16, 36, 50), frame_shares=(0.68, 0.03, 0.05, 0.08, 0.09, 0.05, 0.02))
    config.data.update(bayer_planes=True, synthetic_share=0.55)
    config.data.update(synthetic_clips=3000, slowed_clips=2400, scientific_clips=1100)
    config.validation.every = 4000
    if variant in ("cpu", "onward", "sparse"):
        config.data.update(crop=64, frames=(8, 4, 16, 36), frame_shares=(0.68, 0.15, 0.12, 0.05))
        config.data.update(synthetic_clips=750, slowed_clips=600, scientific_clips=275)
    if variant == "cpu":
        config.model.update(phases=6, channels=64)
        config.update(batch=1, checkpoint_every=500)
        config.validation.every = 2500
        stage.update(rate=5e-3, minutes=120.0)
    elif variant == "onward":
        config.update(init_from="shipped", batch=4, checkpoint_every=100)
        config.validation.every = 750
        stage.update(rate=4e-3, warmup_steps=60, minutes=120.0)
    elif variant == "sparse":
        config.update(init_from="shipped", batch=4, checkpoint_every=100)
        config.data.update(frame_shares=(0.68, 0.06, 0.13, 0.13), synthetic_share=0.72, scientific_clips=1600)
        config.data.scientific_scenes = 8 * ("tracers",) + ("sparks", "droplets", "cells", "flames", "lettering")
        config.validation.every = 750
        stage.update(rate=2e-3, warmup_steps=40, minutes=50.0)
    elif variant == "tiny":
        config.model.update(phases=2, channels=32)
        config.update(batch=1, checkpoint_every=250)
        config.data.update(crop=64, frames=(8,), frame_shares=(1.0,), bayer_planes=False)
        config.data.update(synthetic_share=0.25, synthetic_clips=100, slowed_clips=0, scientific_clips=0)
        config.validation.update(every=500, crops=8, crop=64)
        stage.update(steps=1500, minutes=0.0, warmup_steps=50)
    elif variant:
        raise InputError(f"configs/compact.py has the variants cpu, onward, sparse and tiny, not {variant!r}")
    return config
