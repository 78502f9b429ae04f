"""Every field of a training config, with its default and its check."""

from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from sci_jax.data.scientific import SCENES_BY_NAME
from sci_jax.errors import InputError
from sci_jax.limits import MAX_FRAMES, MIN_FRAMES
from sci_jax.models.weights import REFINER_PREFIX
from sci_jax.options import TABLE
from sci_jax.training.losses import LOSSES
from sci_jax.training.optimizers import DECAYS, OPTIMIZERS
from sci_jax.training.starts import STARTS


def stage_config(**changes: Any) -> ConfigDict:
    stage = ConfigDict()
    stage.steps = 0  # the stage ends at `steps` or `minutes`, whichever comes first; 0 is no bound
    stage.minutes = 0.0
    stage.loss = "mse"
    stage.optimizer = "adam"
    stage.rate = 1e-3
    stage.warmup_steps = 0
    stage.decay = "linear"
    stage.method = ""  # a method of the model to train in place of its call
    stage.trains = ""  # only weights whose names start with this move; the refiner's start with "refiner/"
    stage.window = 3  # rounds of a refiner that one update's gradient runs through
    stage.long_rounds = 0  # a refiner runs this many rounds, in place of its own number, in `long_share` of the steps
    stage.long_share = 0.125
    stage.start = ""  # a change made to the weights before the stage
    with stage.lock().ignore_type():
        stage.update(changes)
    return stage


def base_config(**model: Any) -> ConfigDict:
    """A config for the model with this `name` and these fields. It has one stage, `main`, with no budget yet."""
    config = ConfigDict()
    config.seed = 0
    config.model = ConfigDict(model)
    config.refiner = ConfigDict()  # a `name` and fields, for a stage to train; by default that of `init_from`
    config.init_from = ""  # a weights file, or "shipped"; the model's sizes then come from it
    config.refiner_from = ""  # the same, for the refiner alone; by default `init_from`
    config.extra_phases = 0  # grow a compact network from `init_from` by this many phases
    config.dtype = "auto"  # bfloat16 on an accelerator, float32 on a CPU
    config.remat = False
    config.batch = 8  # over all devices, at the first frame count; other counts get as many frames in all
    config.accumulate = 1  # the batch is run in this many parts
    config.schedule = ("main",)
    config.deadline = 0.0  # minutes from the start, which the stages share in the ratio of their own; 0 for none
    config.stages = ConfigDict({"main": stage_config()})

    config.data = ConfigDict()
    config.data.source = ""  # a folder, or tfds:NAME; empty for synthetic clips
    config.data.needs_source = False  # refuse to start on synthetic clips alone
    config.data.crop = 128
    config.data.frames = (8,)
    config.data.frame_shares = (1.0,)  # of steps, for each frame count
    config.data.snapshots = (1,)  # consecutive ones in an example, for each frame count or for all
    config.data.bayer_planes = False  # also crop each clip at every second pixel, which aliases as real sensors do
    config.data.synthetic_share = 0.25
    config.data.synthetic_clips = 200  # of layers in slow motion
    config.data.slowed_clips = 0  # further synthetic clips: parts of the source, slowed down
    config.data.scientific_clips = 0  # and tracers, sparks, droplets, cells, flames, lettering and bars
    config.data.scientific_scenes = ()  # some of those names, each drawn as often as it is listed; empty for all
    config.data.held_out_share = 0.075
    config.data.cache = ""  # empty for the user's cache folder

    config.camera = ConfigDict()
    config.camera.mask = "fresh"  # a new one for each example; or one for all: "random", "shifting" or a file
    config.camera.ideal_share = 0.0  # of fresh masks: random or shifting, sharp, and without noise
    config.camera.noise = 0.0  # this and the next two apply where one mask serves all
    config.camera.vary_tone = False
    config.camera.bayer = False  # train on the mask's four colour planes
    config.camera.time_axis = "auto"  # of a mask file

    config.validation = ConfigDict({"every": 1000, "crops": 32, "crop": 128})
    config.log_every = 50
    config.checkpoint_every = 500
    config.weights_dtype = "float32"
    return config


def trains_refiner(stage: ConfigDict) -> bool:
    return stage.trains.startswith(REFINER_PREFIX)


def check_config(config: ConfigDict) -> None:
    def require(name: str, holds: Callable[[Any], Any], rule: str) -> None:
        if not holds(config[name]):
            raise InputError(f"config.{name} must be {rule}, not {config[name]!r}")

    def one_of(name: str, choices: Any) -> None:
        require(name, lambda value: value in choices, f"one of {', '.join(map(repr, choices))}")

    if config.data.needs_source and not config.data.source:
        raise InputError(
            "this config trains for long, and no clips are named. Download DAVIS 2017 (TrainVal, 480p) from "
            "davischallenge.org, unpack it, and add --config.data.source=FOLDER, or --config.data.source=tfds:davis"
        )
    counts = "batch accumulate log_every checkpoint_every data.crop validation.every validation.crops validation.crop"
    for name in counts.split():
        require(name, lambda value: value > 0, "positive")
    clips = "data.synthetic_clips", "data.slowed_clips", "data.scientific_clips"
    for name in ("seed", "extra_phases", "deadline", "camera.noise", *clips):
        require(name, lambda value: value >= 0, "zero or more")
    for name in ("data.synthetic_share", "data.held_out_share", "camera.ideal_share"):
        require(name, lambda value: 0 <= value <= 1, "from 0 to 1")
    scenes = sorted(SCENES_BY_NAME)
    require("data.scientific_scenes", lambda v: set(v) <= set(scenes), f"a list from {scenes}")
    one_of("dtype", TABLE["dtype"].metavar.split("|"))
    one_of("weights_dtype", ("float32", "float16"))
    lengths = range(MIN_FRAMES, MAX_FRAMES + 1)
    require("data.frames", lambda v: v and all(n in lengths for n in v), f"counts from {MIN_FRAMES} to {MAX_FRAMES}")
    require("data.frame_shares", lambda v: v and min(v) > 0, "positive")
    if len(config.data.frames) > 1:
        require("data.frame_shares", lambda v: len(v) == len(config.data.frames), "one for each of data.frames")
        sizes = 1, len(config.data.frames)
        require("data.snapshots", lambda v: len(v) in sizes, "one count, or one for each of data.frames")
    require("data.snapshots", lambda v: v and min(v) > 0, "positive")
    require("schedule", lambda v: v and set(v) <= set(config.stages), f"a list from {sorted(config.stages)}")
    for stage in (f"stages.{name}" for name in config.schedule):
        for field in ("steps", "minutes", "warmup_steps", "long_rounds"):
            require(f"{stage}.{field}", lambda value: value >= 0, "zero or more")
        if not config[f"{stage}.minutes"]:
            require(f"{stage}.steps", bool, "positive when there is no budget in minutes")
        if config.deadline:
            require(f"{stage}.minutes", bool, "positive under a deadline")
        for field in ("rate", "window"):
            require(f"{stage}.{field}", lambda value: value > 0, "positive")
        require(f"{stage}.long_share", lambda value: 0 <= value <= 1, "from 0 to 1")
        if trains_refiner(config[stage]):
            require("accumulate", lambda value: value == 1, "1 when a stage trains the refiner")
        for field, choices in {"loss": LOSSES, "optimizer": OPTIMIZERS, "decay": DECAYS, "start": STARTS}.items():
            one_of(f"{stage}.{field}", choices)
