"""The paper's network and its three stages.

    python -m sci_jax.main --config configs/ctm_dun.py[:VARIANT] --config.data.source=DAVIS

full    the paper's size and schedule: days on GPUs. Published score 36.52 dB; we have not run it to the end.
davis   full, on all 90 scenes of DAVIS 2017 through TFDS.
cpu     64 channels and one block, under fresh masks: six hours or more with JAX_NUM_CPU_DEVICES=2.
small   32 channels and one block, under fresh masks: under half an hour on a CPU. It needs no clips.
tiny    a check of the pipeline in a few CPU minutes.
(none)  full on an accelerator, small without one.
"""

import jax
from ml_collections import ConfigDict

from sci_jax import InputError
from sci_jax.errors import warn
from sci_jax.models import PaperNetwork
from sci_jax.training import base_config, stage_config

EPOCH_CROPS = 52_000
EPOCHS = 20


def _three_stages(config: ConfigDict, error: str, **recipe: object) -> list[ConfigDict]:
    estimator = {"method": "first_estimate", "trains": "estimator."}
    config.schedule = ("mean", "variance", "phases")
    config.stages = ConfigDict()
    config.stages.mean = stage_config(loss=error, **estimator, **recipe)
    config.stages.variance = stage_config(loss="uncertainty", **estimator, **recipe)
    config.stages.phases = stage_config(loss=error, trains="unfolding.", start="copy_estimator", **recipe)
    return [config.stages[name] for name in config.schedule]


def _as_published(config: ConfigDict) -> None:
    # The paper gives neither its batch nor its crop, nor the second stage's length.
    config.update(batch=max(2, jax.device_count()), remat=True, checkpoint_every=1000)
    config.accumulate = config.batch // jax.device_count()
    config.camera.mask = "random"
    config.data.update(needs_source=True, crop=256, synthetic_share=0.0, synthetic_clips=1000)
    config.validation.update(every=5000, crop=256)
    _three_stages(config, "mse", steps=EPOCHS * EPOCH_CROPS // config.batch, rate=5e-5, decay="drop")


def _for_a_cpu(config: ConfigDict, variant: str) -> None:
    """Adam at the paper's rate would learn almost nothing in so few steps."""
    config.model.update(channels=32, blocks=1, heads=1, group=(8, 2, 2))
    config.update(batch=jax.device_count(), checkpoint_every=200, weights_dtype="float16")
    config.camera.ideal_share = 0.7
    config.data.update(crop=32, synthetic_share=0.6, synthetic_clips=1000)
    config.validation.update(every=10**9, crops=8)
    mean, variance, phases = _three_stages(config, "log_mse", optimizer="soap", rate=0.06, warmup_steps=50)
    variance.rate = 0.003
    if variant == "small":
        mean.minutes = 4.0
        variance.minutes = 0.3
        phases.minutes = 17.0
    elif variant == "tiny":
        config.data.synthetic_clips = 100
        config.validation.crop = 32
        mean.steps = 150
        variance.steps = 100
        phases.steps = 150
    else:
        config.model.update(channels=64, heads=2)
        config.batch = 4
        config.camera.ideal_share = 0.5
        config.data.update(needs_source=True, crop=40, bayer_planes=True)
        config.data.update(frames=(8, 2, 4, 16), frame_shares=(0.66, 0.09, 0.09, 0.16))
        config.data.update(synthetic_clips=2000, slowed_clips=1500, scientific_clips=300)
        config.validation.every = 2000
        mean.update(steps=10_000, rate=0.05)
        variance.steps = 500
        phases.update(steps=27_000, rate=0.04)


def get_config(variant: str = "") -> ConfigDict:
    if variant not in ("", "full", "davis", "cpu", "small", "tiny"):
        raise InputError(f"configs/ctm_dun.py has the variants full, davis, cpu, small and tiny, not {variant!r}")
    if not variant and jax.default_backend() == "cpu":
        warn(
            "NO ACCELERATOR WAS FOUND, so this run trains THE SMALL VARIANT, in under half an hour. For the paper's "
            "size, install the cuda12 or cuda13 extra on a machine with a GPU, or insist with configs/ctm_dun.py:full"
        )
        variant = "small"

    config = base_config(**PaperNetwork().settings())
    config.data.source = "tfds:davis" if variant == "davis" else ""
    if variant in ("cpu", "small", "tiny"):
        _for_a_cpu(config, variant)
    else:
        _as_published(config)
    return config
