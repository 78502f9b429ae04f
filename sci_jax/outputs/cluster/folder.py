"""The folder that a cluster's workers share: the unfinished store, and a tally for each range of snapshots."""

import dataclasses
import json
import math
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sci_jax.atomic import write_json
from sci_jax.errors import InputError
from sci_jax.io import zarr_writing
from sci_jax.io.zarr_writing import ZarrVideo
from sci_jax.outputs.unfinished import TALLY_NAME, Tally
from sci_jax.types import Shape

NAMES = ["frames", "uncertainty"]
SMALL_SNAPSHOT = 2**20  # values; its frames share a chunk, since each file costs more than so few bytes
LONGEST_RANGE = 48  # snapshots; each range repeats the work on a few neighbours


@dataclasses.dataclass(frozen=True)
class SharedFolder:
    path: Path

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def _owner(self) -> Path:
        return self.path / "owner"

    @property
    def _tiles(self) -> Path:
        return self.path / "tiles.json"

    def video(self, name: str) -> ZarrVideo:
        return ZarrVideo(zarr_writing.image_folders(self.store, NAMES)[name])

    def saved_tile_voxels(self) -> int | None:
        """None unless a run has begun here."""
        return json.loads(self._tiles.read_bytes()) if self._tiles.exists() and self.store.exists() else None

    def begin(self, snapshots: int, shape: Shape, tile_voxels: int) -> None:
        """For snapshots whose frames have this shape."""
        for stale in (self._tiles, *self.path.glob(f"*{TALLY_NAME}")):
            stale.unlink(missing_ok=True)
        for image in zarr_writing.image_folders(self.store, NAMES).values():
            together = shape[0] if math.prod(shape) <= SMALL_SNAPSHOT else 1
            ZarrVideo.create(image, (snapshots * shape[0], *shape[1:]), together)
        write_json(self._tiles, tile_voxels)

    def give_to(self, run: str | None) -> None:
        """Dask cannot interrupt a task, so those of any other run stop when they see this."""
        write_json(self._owner, run)

    def belongs_to(self, run: str) -> bool:
        try:
            return json.loads(self._owner.read_bytes()) == run
        except FileNotFoundError:
            return False

    def tally(self, start: int) -> Tally:
        file = self.path / f"{start}-{TALLY_NAME}"
        return Tally(**json.loads(file.read_bytes())) if file.exists() else Tally()

    def save(self, start: int, tally: Tally) -> None:
        write_json(self.path / f"{start}-{TALLY_NAME}", dataclasses.asdict(tally))

    def tallies(self) -> dict[int, Tally]:
        starts = (int(file.name.partition("-")[0]) for file in self.path.glob(f"*-{TALLY_NAME}"))
        return {start: self.tally(start) for start in starts}

    def missing(self, snapshots: int) -> list[range]:
        """The stretches of snapshots that no tally holds."""
        is_missing = np.ones(snapshots, int)
        for start, tally in self.tallies().items():
            is_missing[start : start + tally.done] = 0
        ends = np.flatnonzero(np.diff(is_missing, prepend=0, append=0)).reshape(-1, 2)
        return [range(*pair) for pair in ends.tolist()]

    def whole_videos(self) -> tuple[ZarrVideo, ZarrVideo | None]:
        """The frames, and their uncertainty if the method gives one."""
        frames = self.video("frames")
        deviations = self.video("uncertainty") if (self.store / "uncertainty").exists() else None
        held = [video.array.nchunks_initialized if video else 0 for video in (frames, deviations)]
        if held[0] < frames.array.nchunks or held[1] not in (0, held[0]):
            raise InputError(f"{self.path}: has lost some of the frames that were written; delete it and run again")
        return frames, deviations if held[1] else None

    def finish(self, output: Path, record: str, has_uncertainty: bool) -> None:
        if not has_uncertainty:
            shutil.rmtree(self.store / "uncertainty", ignore_errors=True)
        zarr_writing.finish(self.store, NAMES[: 1 + has_uncertainty], {"record": record})
        output.parent.mkdir(parents=True, exist_ok=True)
        if output.is_dir():
            output.rmdir()
        shutil.move(self.store, output)


def in_ranges(missing: list[range], workers: int, neighbours: int) -> Iterator[range]:
    """As many for each worker. They end where windows of `neighbours` + 1 meet, so that little is solved twice."""
    total = sum(map(len, missing))
    turns = math.ceil(total / (workers * LONGEST_RANGE))
    step = max(neighbours, 1)
    length = step * math.ceil(total / max(turns * workers * step, 1))
    for stretch in missing:
        first_meeting = (max(stretch.start, 1) - 1) // step * step + 1 if neighbours else stretch.start
        cuts = range(first_meeting + length, stretch.stop, length)
        yield from map(range, (stretch.start, *cuts), (*cuts, stretch.stop))
