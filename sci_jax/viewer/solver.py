"""The process behind the panel, so that the window stays live and a run can be ended at once.

It takes the arguments of `sci-jax reconstruct`, calibrates, and then answers each line of JSON that names a snapshot
and a region. Frames go through files in the output folder.
"""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.cli.arguments import load_plugin, open_capture
from sci_jax.cli.parser import build_parser
from sci_jax.cli.reporting import run_command
from sci_jax.errors import about
from sci_jax.inference import Reconstructor, enable_compilation_cache
from sci_jax.inference.result import white_of
from sci_jax.options import Options, only
from sci_jax.ranges import as_region

QUICK_LOOK = Options(method="gap-tv", weights=None, phases=None, refine=None, ensemble=1)


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def serve(arguments: Namespace) -> None:
    load_plugin(arguments)
    enable_compilation_cache()
    capture, given = open_capture(arguments)
    options = only(Options, given)
    runs = {"GAP-TV": Reconstructor(**options | QUICK_LOOK), "frames": Reconstructor(**options)}
    with about(arguments.input):
        whole = runs["frames"].calibrated(capture)
    found = whole.camera.calibration
    summary = [*capture.report[1:], f"calibration: {found}", f"mask check: {found.mask_check}"]
    size = whole.part(0, None).frames_shape[1:3]
    _say(event="calibrated", summary=summary, snapshots=len(capture.snapshots), size=size)
    for count, line in enumerate(sys.stdin):
        asked = json.loads(line)
        part = whole.part(asked["snapshot"], as_region(asked["region"]))
        for name, run in runs.items():
            (result,) = run.solve(part)
            file = Path(arguments.output, f"{count}-{name}.npz")
            arrays: dict[str, Any] = {name: result.frames, "uncertainty": result.uncertainty}
            np.savez(file, **{key: values for key, values in arrays.items() if values is not None})
            _say(
                event="solved",
                file=str(file),
                record=result.record | {"white": white_of(result.frames, 0)},
                is_last=name == "frames",
            )


if __name__ == "__main__":
    sys.exit(run_command(lambda: serve(build_parser().parse_args())))
