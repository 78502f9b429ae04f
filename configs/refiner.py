"""The steered refiner, trained behind a network that stays fixed.

    python -m sci_jax.main --config configs/refiner.py[:VARIANT] --config.data.source=CLIPS

(none)  ten minutes on a GPU, in which each of the six rounds gets networks of its own. Not yet run to the end.
cpu     smaller crops and batches, for over eight CPU hours. Set JAX_NUM_CPU_DEVICES=2 to use two cores.
tiny    a check of the pipeline in a few CPU minutes.

The network is that of --config.init_from, by default the shipped one. If that file holds a steered refiner, training
goes on from it; give it a seed that it has not seen. A field of config.refiner that is set replaces the stored one. If
that changes the refiner's size, as --config.refiner.channels=48 does, it starts untrained.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from sci_jax import InputError
from sci_jax.training import base_config, stage_config


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.update(init_from="shipped", checkpoint_every=1000, weights_dtype="float16")
    config.refiner = ConfigDict({"name": "steered"})
    for field in ("rounds", "members", "channels", "depth", "token", "coarse_channels", "unshared_rounds"):
        config.refiner[field] = placeholder(int)
    config.refiner.update(neighbours=placeholder(tuple), window=placeholder(tuple))
    config.refiner.update(preconditioned=placeholder(bool), interpolates_motion=placeholder(bool))
    config.stages.main = stage = stage_config(
        trains="refiner/", loss="log_mse", optimizer="muon", warmup_steps=50, minutes=10.0, long_rounds=15
    )
    config.data.update(crop=64, bayer_planes=True, synthetic_share=0.6)
    config.data.update(frames=(8, 8, 2, 4, 14, 36), snapshots=(1, 3, 2, 1, 1, 1))
    config.data.frame_shares = (0.62, 0.1, 0.03, 0.05, 0.14, 0.06)
    config.data.update(synthetic_clips=4000, slowed_clips=2000, scientific_clips=1800)
    config.camera.ideal_share = 0.15
    config.validation.every = 1000
    if variant == "cpu":
        config.update(batch=2, checkpoint_every=100)
        config.data.update(synthetic_clips=750, slowed_clips=600, scientific_clips=450)
        config.validation.every = 500
        stage.update(rate=2.2e-3, minutes=500.0)
    elif variant == "tiny":
        config.update(batch=1, log_every=5)
        config.data.update(crop=32, frames=(8,), snapshots=(1,), frame_shares=(1.0,))
        config.data.update(synthetic_clips=40, slowed_clips=30, scientific_clips=15)
        config.validation.update(crops=4, crop=64)
        stage.update(rate=1e-3, steps=50, minutes=0.0, warmup_steps=10)
    elif variant:
        raise InputError(f"configs/refiner.py has the variants cpu and tiny, not {variant!r}")
    else:
        config.batch = 9
        config.refiner.unshared_rounds = 5
        config.data.crop = 96
        config.camera.ideal_share = 0.2
        stage.update(loss="anytime_log_mse", rate=4.5e-3, warmup_steps=100, window=6, long_rounds=12, long_share=0.1)
    return config
