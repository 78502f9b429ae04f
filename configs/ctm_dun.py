"""The paper's network and its three stages.

    python -m sci_jax.main --config configs/ctm_dun.py[:VARIANT] --config.data.source=DAVIS

full    the paper's size and schedule: days on GPUs. Published score 36.52 dB; we have not run it to the end.
davis   full, on all 90 scenes of DAVIS 2017 through TFDS.
cpu     48 channels and one block, for any mask: about seven hours with JAX_NUM_CPU_DEVICES=2. Not yet run in full.
tiny    the same stages on a small network, in a few CPU minutes; docs/experiments.md gives its score.
(none)  full on an accelerator, tiny without one.
"""

from typing import Any

import jax
from ml_collections import ConfigDict

from sci_jax import InputError
from sci_jax.errors import warn
from sci_jax.models import PaperNetwork
from sci_jax.training import base_config, stage_config

EPOCH_CROPS = 52_000
EPOCHS = 20


def get_config(variant: str = "") -> ConfigDict:
    if variant not in ("", "full", "davis", "cpu", "tiny"):
        raise InputError(f"configs/ctm_dun.py has the variants full, davis, cpu and tiny, not {variant!r}")
    if not variant and jax.default_backend() == "cpu":
        warn(
            "NO ACCELERATOR WAS FOUND, so this run trains THE TINY VARIANT, not the paper's network. For the real one, "
            "install the cuda12 or cuda13 extra on a machine with a GPU, or insist with configs/ctm_dun.py:full"
        )
        variant = "tiny"

    config = base_config(**PaperNetwork().settings())
    config.camera.mask = "random"
    config.data.update(source="tfds:davis" if variant == "davis" else "", synthetic_share=0.0)
    recipe: dict[str, Any] = {}
    error = "mse"
    if variant == "tiny":
        config.model.update(channels=32, blocks=1, heads=1, group=(2, 4, 4))
        config.update(batch=jax.device_count(), checkpoint_every=100)
        config.data.crop = 32
        config.validation.update(every=500, crops=16, crop=32)
        # Adam at the paper's rate would learn nothing in so few steps.
        budgets = (150, 100, 150)
        rates = (1e-2, 5e-3, 4e-3)
        recipe = {"optimizer": "muon"}
    elif variant == "cpu":
        config.model.update(channels=64, blocks=1, heads=2, group=(8, 2, 2))
        config.update(batch=2, checkpoint_every=200, weights_dtype="float16")
        config.camera.update(mask="fresh", ideal_share=0.7)
        config.data.update(needs_source=True, crop=40, synthetic_share=0.6, bayer_planes=True)
        config.data.update(frames=(8, 12), frame_shares=(0.9, 0.1))
        config.data.update(synthetic_clips=2000, slowed_clips=1500, scientific_clips=300)
        config.validation.update(every=2000, crops=8)
        budgets = (10_000, 500, 24_000)
        rates = (0.05, 0.003, 0.04)
        recipe = {"optimizer": "soap", "decay": "linear", "warmup_steps": 50}
        error = "log_mse"
    else:
        # The paper gives neither its batch nor its crop, nor the second stage's length.
        config.update(batch=max(2, jax.device_count()), remat=True, checkpoint_every=1000)
        config.accumulate = config.batch // jax.device_count()
        config.data.update(needs_source=True, crop=256, synthetic_clips=1000)
        config.validation.update(every=5000, crop=256)
        budgets = (EPOCHS * EPOCH_CROPS // config.batch,) * 3
        rates = (5e-5,) * 3

    estimator = {"method": "first_estimate", "trains": "estimator."}
    stages = {
        "mean": {"loss": error, **estimator},
        "variance": {"loss": "uncertainty", **estimator},
        "phases": {"loss": error, "trains": "unfolding.", "start": "copy_estimator"},
    }
    config.schedule = tuple(stages)
    config.stages = ConfigDict()
    for (name, stage), steps, rate in zip(stages.items(), budgets, rates, strict=True):
        config.stages[name] = stage_config(steps=steps, rate=rate, **{"decay": "drop"} | recipe | stage)
    return config
