from argparse import Namespace

from sci_jax.calibration import Camera
from sci_jax.cli.arguments import open_capture
from sci_jax.errors import about
from sci_jax.inference import Options
from sci_jax.io.capture import read_mask
from sci_jax.io.contents import Contents


def _holds_only_a_mask(arguments: Namespace) -> bool:
    contents = Contents.open(arguments.input)
    return not (
        arguments.mask or contents.picked or contents.candidates("measurement") or not contents.candidates("mask")
    )


def run(arguments: Namespace) -> None:
    if _holds_only_a_mask(arguments):
        mask = read_mask(arguments.input, time_axis=arguments.time_axis)
        print(f"{arguments.input} holds {Contents.open(arguments.input).listing()}")
        print(f"mask: {len(mask)} frames of {mask.shape[1]}x{mask.shape[2]}, values {mask.min():g} to {mask.max():g}")
        print("measurement: none; to check the mask, inspect a measurement with --mask")
        return
    capture, options = open_capture(arguments)
    print(*capture.report, sep="\n")
    with about(arguments.input):
        calibration = Camera(capture.snapshots, capture.mask, Options(**options)).calibration
    print(f"calibration: {calibration}")
    print(f"mask check: {calibration.mask_check}")
