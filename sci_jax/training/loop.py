"""The training loop: stages in order, each to its budget, resumed from the newest checkpoint."""

import collections
import contextlib
import functools
import math
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from sci_jax.atomic import PathLike
from sci_jax.data.corpus import Corpus, load_corpus
from sci_jax.errors import InputError, warn
from sci_jax.machine import usable_cores
from sci_jax.models import Model, Refiner, Runtime, build_model, build_refiner
from sci_jax.models.weights import join_weights, save_weights, split_weights
from sci_jax.training import workdir as files
from sci_jax.training.batches import Batch, BatchLoader, batch_shapes, example_lengths, fixed_masks
from sci_jax.training.budget import Clock, Every, share_spent
from sci_jax.training.checkpoints import Checkpoints, Position
from sci_jax.training.cluster import is_leader, largest_of_all, wait_for_all
from sci_jax.training.config import check_config, trains_refiner
from sci_jax.training.optimizers import DECAYS
from sci_jax.training.refiner_step import make_refiner_step
from sci_jax.training.starts import STARTS, first_refiner, first_weights
from sci_jax.training.step import TrainState, initial_state, make_step
from sci_jax.training.validation import Validation

STEPS_IN_FLIGHT = 3  # enough to keep a device busy, and few enough for the clock to mean something
HOST_SYNC_STEPS = 10
WEIGHTS_SECONDS = 60

Steps = dict[tuple[int, ...], Any]  # by the shape of their crops


def train_and_evaluate(config: ConfigDict, workdir: PathLike) -> dict[str, float]:
    """Train, leave `weights.safetensors` in `workdir`, and return the last held-out scores.

    Calling it again resumes. On SIGTERM or SIGINT it saves a checkpoint, then exits with that signal's status.
    """
    return Run(config, Path(workdir)).finish()


def training_runtime(config: ConfigDict, platform: str | None = None) -> Runtime:
    # Gradients through a rolled scan are slow, but only a rolled one makes remat's saving certain.
    return Runtime.tuned(platform, config.dtype, unroll=not config.remat, remat=config.remat)


def make_stage_step(model: Model, refiner: Refiner | None, config: ConfigDict, stage: ConfigDict, mesh: Mesh) -> Any:
    if trains_refiner(stage):
        assert refiner is not None
        return make_refiner_step(model, refiner, config, stage, mesh)
    return make_step(model, config, stage, mesh)


def _say(message: str) -> None:
    if is_leader():
        tqdm.write(message, sys.stderr)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects SIGTERM and SIGINT, for the loop to act on between steps."""
    received: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Run:
    """One training run: its model, data and folder."""

    def __init__(self, config: ConfigDict, folder: Path) -> None:
        check_config(config)
        self.config = config
        self.folder = folder
        self.stages = [config.stages[name] for name in config.schedule]
        self.clock = Clock(self.stages, config.deadline)
        self.mesh = Mesh(np.array(jax.devices()), ("batch",), axis_types=(AxisType.Auto,))
        self.everywhere = NamedSharding(self.mesh, PartitionSpec())
        self.checkpoints = Checkpoints(folder / "checkpoints", self.everywhere)
        self.first_model, self.first_weights = first_weights(config, training_runtime(config))
        self.resolved = config.to_dict() | {"model": self.first_model.settings()}
        self.first_refiner: Refiner | None = None
        if config.refiner or config.refiner_from or any(map(trains_refiner, self.stages)):
            self.first_refiner, weights = first_refiner(config, self.first_model.runtime)
            self.first_weights = join_weights(self.first_weights, weights)
            self.resolved["refiner"] = self.first_refiner.settings()
        if self.checkpoints.exist():
            self.resolved |= files.methods_to_resume(folder, self.resolved)
        else:
            files.check_unused(folder)
        self.model = build_model(self.resolved["model"], self.first_model.runtime)
        self.refiner = build_refiner(self.resolved["refiner"], self.model.runtime) if self.resolved["refiner"] else None
        self._check_model_fits()

        self.masks = fixed_masks(config)
        self.shapes = batch_shapes(config, self.masks, self.mesh.size)
        self.compiling: dict[int, dict[tuple[int, ...], Future]] = {}
        self.compiler = ThreadPoolExecutor(usable_cores())
        self.journal: files.Journal | None = None

    @functools.cached_property
    def corpus(self) -> Corpus:
        data = self.config.data
        if not data.source and is_leader():
            warn(
                "NO TRAINING DATA IS NAMED, so this run uses SYNTHETIC CLIPS. For real video, name a folder of videos "
                "or frame folders, such as DAVIS: --config.data.source=FOLDER (for finetune, --clips FOLDER)"
            )
        _say("reading the clips; the first time, decoding them and making synthetic ones takes some minutes")
        synthetic = data.synthetic_share or not data.source
        return load_corpus(
            data.source,
            side=data.crop,
            held_out_side=self.config.validation.crop,
            frames=max(map(math.prod, example_lengths(self.config, self.masks))),
            synthetic_clips=data.synthetic_clips if synthetic else 0,
            slowed_clips=data.slowed_clips if synthetic else 0,
            scientific_clips=data.scientific_clips if synthetic else 0,
            scientific_scenes=data.scientific_scenes,
            held_out_share=data.held_out_share,
            cache=data.cache,
            seed=self.config.seed,
        )

    @functools.cached_property
    def loader(self) -> BatchLoader:
        return BatchLoader(self.config, self.corpus, self.masks, self.mesh)

    @functools.cached_property
    def validation(self) -> Validation:
        return Validation(self.config, self.corpus, self.masks)

    def _check_model_fits(self) -> None:
        for name in ("data.crop", "validation.crop"):
            if self.config[name] % self.model.size_multiple:
                raise InputError(f"config.{name} must be a multiple of {self.model.size_multiple} for this model")
        for stage in self.stages:
            if stage.method and not hasattr(self.model, stage.method):
                raise InputError(f"a stage trains the method {stage.method!r}, and the model has none")
            if trains_refiner(stage) and not hasattr(self.refiner, "advance"):
                raise InputError(f"the refiner {self.resolved['refiner'].get('name')!r} cannot be trained")
            self.state_shapes(stage)

    def state_shapes(self, stage: ConfigDict) -> TrainState:
        like = self.first_weights
        if (self.model, self.refiner) != (self.first_model, self.first_refiner):  # it began from other shipped weights
            shapes = join_weights(self.model.weight_shapes(), self.refiner.weight_shapes() if self.refiner else {})
            like = {name: np.empty(shape, np.float32) for name, shape in shapes.items()}
        return jax.eval_shape(lambda weights: initial_state(weights, stage), like)

    def finish(self) -> dict[str, float]:
        with contextlib.ExitStack() as held:
            held.callback(self.compiler.shutdown, wait=False, cancel_futures=True)
            if self.config.deadline:  # an accelerator's host has idle cores, so all compile while the clips are made
                for index in range(self.checkpoints.newest_stage(), len(self.stages)):
                    self._start_compiling(index)
            self.resolved["held_out_clips"] = self.corpus.held_out_names
            _ = self.loader, self.validation  # they refuse clips that are too small, before anything is written
            if is_leader():
                held.enter_context(files.claim(self.folder, self.resolved))
            wait_for_all("claimed")
            restored = self.checkpoints.restore(lambda index: self.state_shapes(self.stages[index]))
            position, state = restored or (Position(), self._begin(self.stages[0], self.first_weights))
            if is_leader():
                self.journal = held.enter_context(contextlib.closing(files.Journal(self.folder, position.step)))
            where = f"{self.mesh.size} {jax.default_backend()} device(s) in {self.folder}"
            doing = f"resuming at step {position.step}" if restored else "training"
            _say(f"{doing}: {self.model.settings()} on {where}")
            while True:
                state = self._train_stage(position, state)
                is_last = position.stage + 1 == len(self.stages)
                scores = self._evaluate(position, state) if is_last or not self.config.deadline else {}
                if is_last:
                    _say(f"wrote {self.folder / files.WEIGHTS_NAME}")
                    wait_for_all("finished")
                    return scores
                state = self._begin(self.stages[position.stage + 1], jax.device_get(state.weights))
                position = Position(position.stage + 1, position.step)

    def _begin(self, stage: ConfigDict, weights: dict) -> TrainState:
        return jax.jit(lambda w: initial_state(STARTS[stage.start](w), stage), out_shardings=self.everywhere)(weights)

    def _start_compiling(self, index: int) -> None:
        stage = self.stages[index]
        step = make_stage_step(self.model, self.refiner, self.config, stage, self.mesh)
        state = self.state_shapes(stage)

        def compiled(batch: Batch) -> Any:
            return step.lower(state, batch, np.uint32(0), np.float32(0)).compile()

        self.compiling[index] = {batch.crops.shape: self.compiler.submit(compiled, batch) for batch in self.shapes}

    def _compiled_steps(self, index: int) -> Steps:
        """They compile side by side, and before the stage's clock starts."""
        _say(f"{self.config.schedule[index]}: compiling the step for {len(self.shapes)} shape(s) of batch")
        if index not in self.compiling:
            self._start_compiling(index)
        futures = self.compiling.pop(index)
        with tqdm(bar_format="compiling for {elapsed}", leave=False, disable=not is_leader() or None) as clock:
            while wait(futures.values(), timeout=1).not_done:
                clock.refresh()
        return {shape: future.result() for shape, future in futures.items()}

    def _train_stage(self, position: Position, state: TrainState) -> TrainState:
        """Moves `position` along, and ends with a checkpoint and the weights."""
        name = self.config.schedule[position.stage]
        stage = self.stages[position.stage]
        config = self.config
        spent = share_spent(stage, position)
        steps = self._compiled_steps(position.stage) if spent < 1 else {}
        losses = collections.deque[jax.Array]()
        seen = list[float]()
        stop = 0.0
        each_minute = Every(WEIGHTS_SECONDS)
        layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        self.clock.skip()
        with (
            _deferred_signals() as signals,
            threadpool_limits(1, "blas"),  # each CPU device calls LAPACK for SOAP, and their threads would spin
            contextlib.closing(self.loader.batches(position.step)) as batches,
            tqdm(
                None, name, 1, initial=spent, bar_format=layout, smoothing=0.05, disable=not is_leader() or None
            ) as bar,
        ):
            while spent < 1 and not stop:
                warm = min((position.stage_step + 1) / max(stage.warmup_steps, 1), 1)
                rate = stage.rate * warm * DECAYS[stage.decay](spent)
                batch = next(batches)
                state, loss = steps[batch.crops.shape](state, batch, np.uint32(position.step), np.float32(rate))
                losses.append(loss)
                position.step += 1
                position.stage_step += 1
                if jax.process_count() == 1 or position.step % HOST_SYNC_STEPS == 0:
                    seconds, stop = largest_of_all(self.clock.seconds_since(position), max(signals, default=0))
                    position.stage_seconds += seconds
                spent = share_spent(stage, position)
                logging = position.step % config.log_every == 0 or spent == 1
                while len(losses) > (0 if logging else STEPS_IN_FLIGHT):
                    seen.append(float(losses.popleft()))
                if logging:
                    bar.set_postfix(step=position.step, loss=self._log(position, state, seen, rate), refresh=False)
                    seen.clear()
                bar.update(spent - bar.n)
                validating = position.step % config.validation.every == 0 and spent < 1 and not stop
                # Weights with no checkpoint beside them would stop a run from resuming, so the first step makes one.
                if position.step % config.checkpoint_every == 0 or validating or position.step == 1:
                    self.checkpoints.save(position, state)
                if each_minute.is_due() or validating:
                    self._save_weights(position, state)
                    if bar.disable:  # a log file gets no bar
                        _say(f"{name}, step {position.step}: {spent:.0%} done")
                if validating:
                    self._evaluate(position, state)
                    self.clock.skip()
            self.checkpoints.save(position, state)
            self._save_weights(position, state)
            stop = largest_of_all(max(signals, default=0))[0]
        if stop:
            _say(f"stopped and saved at step {position.step}; run the same command again to resume")
            raise SystemExit(128 + int(stop))
        if skipped := int(state.skipped):
            warn(f"stage {name}: {skipped} of {position.stage_step} steps were not finite and were skipped")
        return state

    def _log(self, position: Position, state: TrainState, losses: list[float], rate: float) -> float:
        finite = [loss for loss in losses if np.isfinite(loss)]
        loss = float(np.mean(finite)) if finite else np.nan
        row = {"loss": loss, "rate": rate, "skipped": int(state.skipped), "seconds": round(position.stage_seconds, 1)}
        if self.journal:
            self.journal.write(position.step, self.config.schedule[position.stage], row)
        return loss

    def _save_weights(self, position: Position, state: TrainState) -> None:
        if is_leader():
            notes = {"stage": self.config.schedule[position.stage], "step": position.step, "seed": self.config.seed}
            of_model, of_refiner = split_weights(jax.device_get(state.weights))
            refiner = (self.refiner, of_refiner) if self.refiner else None
            path = self.folder / files.WEIGHTS_NAME
            save_weights(path, self.model, of_model, refiner, dtype=self.config.weights_dtype, notes=notes)

    def _evaluate(self, position: Position, state: TrainState) -> dict[str, float]:
        name = self.config.schedule[position.stage]
        weights = jax.device_get(state.weights)
        scores, picture = self.validation(self.model, weights, self.stages[position.stage].method, self.refiner)
        if self.journal:
            self.journal.write(position.step, name, scores)
            self.journal.write_picture(position.step, picture)
        _say(f"{name}, step {position.step}: held-out PSNR {scores['psnr']:.2f} dB")
        return scores
