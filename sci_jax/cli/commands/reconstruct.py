import contextlib
import dataclasses
import os
from argparse import Namespace
from typing import Any

from sci_jax.calibration import Calibration
from sci_jax.cli.arguments import flags_of, input_files, load_plugin, open_capture
from sci_jax.errors import import_extra
from sci_jax.inference import enable_compilation_cache
from sci_jax.options import OutputOptions
from sci_jax.outputs.long_run import check_cluster_output, check_outputs, reconstruct_to_file


def _client(arguments: Namespace) -> contextlib.AbstractContextManager[Any]:
    """It gives None without a cluster."""
    if not (arguments.scheduler or arguments.workers):
        return contextlib.nullcontext()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a GPU here is the workers'
    connect = import_extra("sci_jax.outputs.cluster.connect", "cluster")
    return connect.connected(arguments.scheduler, arguments.workers, arguments.plugin)


def run(arguments: Namespace) -> None:
    check_outputs(arguments.output, flags_of(OutputOptions, arguments), input_files(arguments))
    if arguments.scheduler or arguments.workers:
        check_cluster_output(arguments.output)
    load_plugin(arguments)
    enable_compilation_cache()
    capture, options = open_capture(arguments)
    with _client(arguments) as client:
        record = reconstruct_to_file(capture, arguments.output, progress=True, client=client, **options)
    calibration = Calibration(**{field.name: record[field.name] for field in dataclasses.fields(Calibration)})
    height, width = record["roi"][:1:-1] if record["roi"] else capture.mask.shape[1:]
    kind = f"Bayer {calibration.bayer}" if calibration.bayer else "colour" if record["colour"] else "grey"
    print(
        f"wrote {arguments.output}: {record['snapshots'] * record['frames_per_snapshot']} frames of {height}x{width} "
        f"from {record['snapshots']} {kind} snapshot(s); {calibration}; residual {record['residual']:.2%}"
    )
