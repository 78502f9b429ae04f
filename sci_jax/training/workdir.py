"""A run's folder: who may use it, and the metrics and pictures that show how the run goes."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from PIL import Image
from tensorboardX import SummaryWriter

from sci_jax.atomic import atomic_path, check_output, write_errors, write_json
from sci_jax.errors import InputError
from sci_jax.models import build_model, build_refiner

WEIGHTS_NAME = "weights.safetensors"
CONFIG_NAME = "config.json"
METRICS_NAME = "metrics.jsonl"


def _state_layout(config: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of a config that decide what a checkpoint holds."""
    stages = config["stages"]
    listed = [[name, stages[name]["optimizer"], stages[name]["trains"]] for name in config["schedule"]]
    layout = {"model": config["model"], "refiner": config.get("refiner", {}), "list of stages": listed}
    return json.loads(json.dumps(layout))


def _is_same(part: str, before: Any, now: Any) -> bool:
    """A field that its method has gained since the run began counts as its default."""
    if before != now and part in ("model", "refiner") and before.get("name") == now.get("name"):
        build = build_model if part == "model" else build_refiner
        return build(before) == build(now)
    return before == now


def check_unused(folder: Path) -> None:
    if (folder / WEIGHTS_NAME).exists():
        raise InputError(f"{folder}: holds weights but no checkpoint to resume; use a new work directory")


def methods_to_resume(folder: Path, config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the checkpoints' `model` and `refiner`. Refuses checkpoints that belong to another run."""
    record = folder / CONFIG_NAME
    try:
        recorded = json.loads(record.read_text(encoding="utf-8"))
        before = _state_layout(recorded)
        now = _state_layout(config)
        same_start = all(recorded[field] == config[field] for field in ("init_from", "extra_phases"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{record}: missing or damaged, so the checkpoints beside it are of an unknown run") from error
    if same_start and config["init_from"] == "shipped":
        del now["model"], now["refiner"]  # a later release may ship another size
    for part in now:
        if not _is_same(part, before[part], now[part]):
            other = f"another {part}, {before[part]}, not {now[part]}"
            raise InputError(f"{folder}: was made with {other}; use a new work directory")
    return {part: before[part] for part in ("model", "refiner")}


@contextlib.contextmanager
def claim(folder: Path, config: Mapping[str, Any]) -> Iterator[None]:
    """Hold the folder for this run alone, and record the resolved config in it."""
    check_output(folder / CONFIG_NAME)
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"{folder}: another run is using this work directory") from error
    with lock:
        write_json(folder / CONFIG_NAME, config)
        yield


class Journal:
    """Metrics as JSON lines and TensorBoard events. Rows past `resumed_step` are dropped, since they will be redone."""

    def __init__(self, folder: Path, resumed_step: int) -> None:
        self.folder = folder
        self.lines = folder / METRICS_NAME
        earlier = self.lines.read_text(encoding="utf-8").splitlines(keepends=True) if self.lines.exists() else []
        kept = [line for line in earlier if line.endswith("}\n") and json.loads(line)["step"] <= resumed_step]
        self.last_kept = kept[-1:]
        with atomic_path(self.lines) as draft:
            draft.write_text("".join(kept), encoding="utf-8")
        with write_errors(folder):
            self.board = SummaryWriter(str(folder / "tensorboard"), purge_step=resumed_step + 1)

    def write(self, step: int, stage: str, values: Mapping[str, float]) -> None:
        row = {"step": step, "stage": stage} | {k: v if math.isfinite(v) else None for k, v in values.items()}
        if (line := json.dumps(row) + "\n") in self.last_kept:  # a finished stage is scored again on resuming
            return
        with write_errors(self.lines), self.lines.open("a", encoding="utf-8") as lines:
            lines.write(line)
        for name, value in values.items():
            if math.isfinite(value):
                self.board.add_scalar(f"{stage}/{name}", value, step)

    def write_picture(self, step: int, picture: np.ndarray) -> None:
        pixels = (255 * np.nan_to_num(picture).clip(0, 1)).round().astype(np.uint8)
        with atomic_path(self.folder / "samples" / f"{step:07d}.png") as draft:
            Image.fromarray(pixels).save(draft)
        self.board.add_image("truth above result", pixels, step, dataformats="HW")

    def close(self) -> None:
        self.board.close()
