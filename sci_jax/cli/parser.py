"""The commands and their flags."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from sci_jax import __version__

BAYER = {"type": str.lower, "choices": ("rggb", "bggr", "grbg", "gbrg"), "help": "the sensor's colour pattern"}


def _number(kind: type, least: float, name: str, most: float = sys.float_info.max) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if not least <= (value := kind(text)) <= most:
            raise ValueError(text)
        return value

    parse.__name__ = name  # argparse puts it in its message
    return parse


positive, natural = _number(int, 1, "positive whole number"), _number(int, 0, "whole number")
level = _number(float, 0, "non-negative number")
frame_rate = _number(int, 1, "frame rate from 1 to 1,000,000", 10**6)


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def shape(text: str) -> tuple[int, int, int]:
    frames, height, width = map(int, text.split(","))
    return frames, height, width


def _add_layout(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--time-axis", choices=("auto", "first", "last"), default="auto", help="where an array's shape does not tell"
    )


def _add_mask_use(command: argparse.ArgumentParser, simulates: bool = False) -> None:
    command.add_argument("--mask-frames", metavar="A:B", help="use frames A to B - 1 of the mask, counted from 0")
    command.add_argument(
        "--shear", type=int, metavar="PIXELS", help="how far each frame lands from the last; negative is left or up"
    )
    if simulates:
        command.add_argument("--shear-axis", choices=("x", "y"), help="default: x")


def _add_part_and_units(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("part of the recording", "It comes out as it would in a whole run.")
    group.add_argument("--roi", metavar="X,Y,W,H", help="a region, in pixels from the top left corner")
    group.add_argument("--snapshots", metavar="A:B[:STEP]", help="snapshots A to B - 1, counted from 0")
    group = command.add_argument_group("units", "Taken from a TIFF's OME or ImageJ metadata unless given.")
    group.add_argument("--frame-interval", metavar="TIME", help="between frames: seconds, or such as 50us")
    group.add_argument("--snapshot-interval", metavar="TIME", help="between snapshots; default: no gap")
    group.add_argument("--pixel-size", metavar="LENGTH", help="in the scene: micrometres, or such as 0.1mm")


def _add_figure(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("figure")
    group.add_argument("--figure", metavar="FILE", help="one page on one snapshot: png, pdf, svg or jpg")
    group.add_argument("--figure-snapshot", type=natural, metavar="N", help="counted from 0; default: the first")
    group.add_argument("--figure-frames", metavar="T,T,...", help="counted from 0; default: four")
    group.add_argument("--figure-range", metavar="LOW,HIGH", help="the values shown as black and white")
    group.add_argument("--figure-plain", action="store_true", help="the frames alone")


def _add_capture(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "input", metavar="INPUT", help="mat, h5, npy, npz, tif, png or a folder; FILE:NAME picks a variable"
    )
    command.add_argument("--mask", metavar="FILE", help="if INPUT does not hold it")
    command.add_argument("--channels", type=int, choices=(1, 3), help="whether a last axis of 3 is snapshots or colour")
    _add_layout(command)
    _add_mask_use(command)
    _add_part_and_units(command)


def _add_weights(command: Any) -> None:
    command.add_argument("--weights", metavar="PATH", help="default: the shipped compact network")
    command.add_argument("--plugin", metavar="FILE", help="a Python file to run first, which registers your model")


def _add_model(command: argparse.ArgumentParser, whole_pipeline: bool = True) -> None:
    group = command.add_argument_group("model")
    group.add_argument("--method", choices=("ctm", "gap-tv"))
    _add_weights(group)
    group.add_argument("--phases", type=positive, metavar="N", help="stop after N phases: faster, and coarser")
    group.add_argument(
        "--refine", type=natural, metavar="ROUNDS", help="0 gives the network alone; default: as the weights file says"
    )
    group.add_argument("--dtype", choices=("auto", "float32", "bfloat16"), help="default: bfloat16 on a GPU only")
    if whole_pipeline:
        group.add_argument(
            "--context", type=natural, metavar="N", help="refine each snapshot with N neighbours; default: up to 3"
        )
        group.add_argument("--ensemble", type=positive, metavar="N", help="average N flipped runs, up to 16")
        group.add_argument(
            "--tile", type=positive, metavar="N", help="longest side of a tile; default: from free memory"
        )


def _add_calibration(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("calibration", "Automatic unless given. Levels are in the measurement's units.")
    group.add_argument("--bayer", **BAYER)  # type: ignore[arg-type]
    group.add_argument("--gain", type=number_or_word, metavar="auto|G", help="y = G * sum(mask * frames)")
    group.add_argument("--noise", type=number_or_word, metavar="auto|SIGMA", help="the deviation of y's noise")
    group.add_argument(
        "--noise-growth", type=number_or_word, metavar="auto|SHARE", help="further noise, as a share of the signal"
    )
    group.add_argument("--dark", type=number_or_word, metavar="FILE|LEVEL", help="what the sensor reads with no light")
    group.add_argument("--saturation", type=number_or_word, metavar="auto|none|LEVEL")
    group.add_argument("--bad-pixels", metavar="auto|outliers|none|FILE", help="a file is non-zero at bad pixels")
    group.add_argument(
        "--frame-gains", metavar="auto|none|G,G,...", help="for frames of unequal exposure; default: off"
    )
    group.add_argument(
        "--sweep", choices=("auto", "forward", "reverse-odd", "reverse-even"), help="snapshots count from 0"
    )
    group.add_argument(
        "--mask-check", choices=("warn", "fix", "off"), help="what to do about a flipped or shifted mask"
    )


def _add_output(command: argparse.ArgumentParser, metavar: str, explanation: str) -> None:
    command.add_argument("-o", "--output", required=True, metavar=metavar, help=explanation)


def method_parser() -> argparse.ArgumentParser:
    """For the flags of one `evaluate --run`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    _add_model(parser)
    return parser


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sci-jax", description="Video snapshot compressive imaging.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"sci-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    command = add("demo", "expose and reconstruct a built-in scene")
    command.add_argument("-o", "--output", default="demo", metavar="DIR", help="default: demo")

    command = add("mask", "build a mask from raw pictures of its patterns")
    command.add_argument("input", metavar="PICTURES", help="a stack or folder; repeats may run as AABB or ABAB")
    _add_output(command, "MASK", "npz, mat or h5, which also hold the bad pixels; or tif or npy")
    command.add_argument("--frames", type=positive, metavar="T", help="patterns; default: as the pictures show")
    command.add_argument("--dark", type=number_or_word, metavar="FILE|LEVEL", help="pictures with no light")
    command.add_argument("--white", metavar="FILE", help="pictures with the mask fully open")
    command.add_argument("--figure", metavar="FILE", help="the page; default: MASK_report.png")
    _add_layout(command)

    command = add("reconstruct", "recover the video in snapshots")
    _add_capture(command)
    _add_output(command, "OUTPUT", "npz, mat, h5, tif, ome.tif, gif, mp4, or no suffix for a folder of PNGs")
    command.add_argument(
        "--uncertainty", action="store_true", help="also write OUTPUT_uncertainty; npz, mat and h5 hold it"
    )
    command.add_argument("--fps", type=frame_rate, default=10, help="of a gif or mp4; default: 10")
    _add_figure(command)
    _add_model(command)
    _add_calibration(command)

    command = add("simulate", "expose a video through a mask")
    command.add_argument("input", metavar="VIDEO", help="a video file, a folder of images or an array file")
    _add_output(command, "OUTPUT", "npz, mat or h5, holding meas, mask and orig")
    command.add_argument(
        "--frames", type=positive, metavar="T", help="in each snapshot; default: 8, or the mask file's"
    )
    command.add_argument("--mask", default="random", metavar="random|shifting|FILE")
    command.add_argument("--density", type=level, default=0.5, help="the open share of a generated mask; default: 0.5")
    command.add_argument("--noise", type=level, default=0.0, metavar="SIGMA", help="for frames in [0, 1]")
    command.add_argument("--seed", type=natural, default=0, metavar="N")
    command.add_argument("--snapshots", type=positive, metavar="N", help="at most; default: as many as the video fills")
    colour = command.add_mutually_exclusive_group()
    colour.add_argument("--bayer", **BAYER)  # type: ignore[arg-type]
    colour.add_argument("--channels", type=int, choices=(1, 3), default=1, help="3 keeps colour; default: grey")
    _add_layout(command)
    _add_mask_use(command, simulates=True)

    command = add("evaluate", "score a method on scenes with true frames")
    command.add_argument("paths", nargs="+", metavar="PATH", help="files that hold orig and mask, or folders of them")
    command.add_argument("--mask", metavar="FILE", help="in place of each scene's own")
    command.add_argument("--json", metavar="FILE")
    group = command.add_argument_group("comparing", "The first three may be given several times.")
    several: dict[str, Any] = {"action": "append", "default": []}
    group.add_argument(
        "--run", metavar="NAME=FLAGS", help="run these model options, as in 'fast=--refine 2'", **several
    )
    group.add_argument("--results", metavar="NAME=PATH", help="score the frames that another program saved", **several)
    group.add_argument("--table", metavar="FILE", help="md, tex or csv", **several)
    group.add_argument("--results-only", action="store_true", help="run nothing")
    group.add_argument("--save-frames", metavar="DIR", help="writes DIR/NAME/SCENE.npz for each run")
    group.add_argument("--figure", metavar="FILE", help="the methods side by side: png, pdf, svg or jpg")
    command.add_argument("--add-noise", type=level, default=0.0, metavar="SIGMA", help="to the simulated snapshots")
    command.add_argument("--frames", type=positive, metavar="T", help="in each snapshot, under --shear")
    _add_layout(command)
    _add_mask_use(command, simulates=True)
    _add_model(command)
    _add_calibration(command)

    command = add("inspect", "report what a file holds, how it is read, and whether the mask fits")
    _add_capture(command)
    _add_calibration(command)

    command = add("finetune", "adapt the weights to your own mask and noise")
    command.add_argument("--mask", required=True, metavar="FILE")
    command.add_argument(
        "--clips", metavar="PATH", help="a folder of videos or frame folders; default: synthetic clips"
    )
    _add_output(command, "WEIGHTS", "a safetensors file")
    command.add_argument(
        "--noise", type=number_or_word, default="auto", metavar="auto|SIGMA", help="auto: from a snapshot in FILE"
    )
    command.add_argument("--bayer", **BAYER)  # type: ignore[arg-type]
    command.add_argument("--minutes", type=level, help="default: 10, unless --steps is given")
    command.add_argument("--steps", type=positive, default=0, metavar="N")
    command.add_argument("--seed", type=natural, default=0, metavar="N")
    command.add_argument("--workdir", metavar="DIR", help="keeps logs and checkpoints, so that the run can resume")
    _add_weights(command)
    _add_layout(command)

    command = add("convert", "read the authors' PyTorch state dict, saved as safetensors")
    command.add_argument("input", metavar="STATE")
    _add_output(command, "WEIGHTS", "a safetensors file")

    command = add("benchmark", "time the methods on this machine")
    command.add_argument("--json", metavar="FILE")
    methods = ("default", "compact", "gap-tv", "paper")
    command.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    command.add_argument("--shape", type=shape, default=(8, 256, 256), metavar="T,H,W")
    command.add_argument("--figure", metavar="FILE", help="also draw PSNR against seconds, over the settings")
    command.add_argument("--scenes", nargs="+", metavar="PATH", help="for the figure; default: the demo's scene")
    command.add_argument("--repeats", type=positive, default=5, metavar="N")
    _add_weights(command)

    command = add("export", "write a StableHLO artefact that runs with JAX alone")
    _add_output(command, "FILE", "the artefact")
    command.add_argument("--shape", type=shape, required=True, metavar="T,H,W")
    command.add_argument("--platform", choices=("cpu", "cuda"), default="cpu")
    _add_model(command, whole_pipeline=False)
    return parser
