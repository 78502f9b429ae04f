"""The compact network: Muon, a fresh mask for each example, several frame counts.

    python -m sci_jax.main --config configs/compact.py[:VARIANT] --config.data.source=CLIPS

(none)  8 phases of 192 channels, for 30 minutes on a GPU. Not yet run.
cpu     6 phases of 64 channels from random weights, for two CPU hours.
onward  two more CPU hours for the shipped weights, by their last recipe. Give it a seed that they have not seen.
tiny    a check of the pipeline in about two CPU minutes.

Train on from given weights with --config.init_from=FILE or =shipped. For a budget in steps, set
--config.stages.main.steps=N --config.stages.main.minutes=0.
"""

from ml_collections import ConfigDict

from sci_jax import InputError
from sci_jax.training import base_config, stage_config


def get_config(variant: str = "") -> ConfigDict:
    config = base_config(name="compact", phases=8, channels=192, patch=4)
    config.stages.main = stage = stage_config(
        loss="log_mse", optimizer="muon", rate=6e-3, warmup_steps=200, minutes=30.0
    )
    config.data.frames, config.data.frame_shares = (8, 4, 10, 16, 28), (0.76, 0.06, 0.04, 0.08, 0.06)
    config.data.synthetic_clips = 4000
    config.validation.every = config.checkpoint_every = 2500
    config.weights_dtype = "float16"
    if variant == "cpu":
        config.model.update(phases=6, channels=64)
        config.update(batch=1, checkpoint_every=500)
        config.data.update(crop=64, frames=(8, 4, 16, 28), frame_shares=(0.68, 0.15, 0.12, 0.05), synthetic_clips=1000)
        stage.update(rate=5e-3, minutes=120.0)
    elif variant == "onward":
        config.model.update(phases=8, channels=64)
        config.update(init_from="shipped", batch=4, checkpoint_every=100)
        config.data.update(crop=64, frames=(8, 4, 16, 28), frame_shares=(0.72, 0.12, 0.12, 0.04))
        config.data.update(synthetic_clips=2000, synthetic_share=0.4, bayer_planes=True)
        config.validation.every = 750
        stage.update(rate=5e-3, warmup_steps=60, minutes=120.0)
    elif variant == "tiny":
        config.model.update(phases=2, channels=32)
        config.update(batch=1, checkpoint_every=250)
        config.data.update(crop=64, frames=(8,), frame_shares=(1.0,), synthetic_clips=100)
        config.validation.update(every=500, crops=8, crop=64)
        stage.update(steps=1500, minutes=0.0, warmup_steps=50)
    elif variant:
        raise InputError(f"configs/compact.py has the variants cpu, onward and tiny, not {variant!r}")
    return config
