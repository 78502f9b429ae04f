"""The commands and their flags."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from sci_jax import __version__, options
from sci_jax.design import KINDS
from sci_jax.io import formats

METHOD = options.ModelOptions, options.StageOptions
READING = options.LayoutOptions, options.ChannelOptions, options.MaskOptions, options.BinningOptions
CAPTURE = *READING, options.PartOptions, options.UnitOptions
SCENE = options.LayoutOptions, options.MaskOptions, options.SimulationOptions, options.CameraOptions


def _at_least(kind: type, least: float, name: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if not least <= (value := kind(text)) <= sys.float_info.max:
            raise ValueError(text)
        return value

    parse.__name__ = name  # argparse puts it in its message
    return parse


positive = _at_least(int, 1, "positive whole number")
natural = _at_least(int, 0, "whole number")
level = _at_least(float, 0, "non-negative number")


def shape(text: str) -> tuple[int, int, int]:
    frames, height, width = map(int, text.split(","))
    return frames, height, width


def size(text: str) -> tuple[int, int]:
    height, width = map(int, text.split(","))
    return height, width


def _add_option(command: Any, name: str) -> None:
    """The flag for a row of the table. It reaches the namespace only if it is given."""
    row = options.TABLE[name]
    kind = {"type": row.parse, "metavar": row.metavar} if row.metavar else {"action": "store_true"}
    explanation = f"{row.help}; default: {row.default}" if row.default else row.help
    command.add_argument(f"--{name.replace('_', '-')}", help=explanation, default=argparse.SUPPRESS, **kind)


def _add_groups(command: argparse.ArgumentParser, *groups: type) -> None:
    for group in groups:
        section = command.add_argument_group(group.__name__.removesuffix("Options").lower(), group.__doc__)
        for name in options.rows(group):
            _add_option(section, name)


def _add_capture(command: argparse.ArgumentParser) -> None:
    command.add_argument("input", metavar="INPUT", help=f"{formats.INPUTS}; FILE:NAME picks a variable")
    command.add_argument("--mask", metavar="FILE", help="the mask, if INPUT does not hold it")


def _add_plugin(command: argparse.ArgumentParser) -> None:
    command.add_argument("--plugin", metavar="FILE", help="a Python file to run first, which registers your model")


def _add_output(command: argparse.ArgumentParser, metavar: str, explanation: str) -> None:
    command.add_argument("-o", "--output", required=True, metavar=metavar, help=explanation)


def method_parser() -> argparse.ArgumentParser:
    """For the flags of one `evaluate --run`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    _add_groups(parser, *METHOD)
    return parser


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sci-jax", description="Video snapshot compressive imaging.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"sci-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    command = add("demo", "expose and reconstruct a built-in scene")
    command.add_argument("-o", "--output", default="demo", metavar="DIR", help="default: demo")

    command = add("design", "make patterns for a micromirror array, or predict what a design would score")
    command.add_argument("-o", "--output", metavar="FOLDER", help="a new one, for the pictures and mask.npz")
    command.add_argument("--shape", type=shape, required=True, metavar="T,H,W", help="of the mask, in sensor pixels")
    command.add_argument("--element", type=positive, default=1, metavar="N", help="its side in pixels; default: 1")
    command.add_argument("--kind", choices=KINDS, default="random", help="default: random")
    command.add_argument("--density", type=level, default=0.5, metavar="D", help="the open share; default: 0.5")
    command.add_argument("--seed", type=natural, default=0, metavar="N", help="default: 0")
    command.add_argument("--steps", type=positive, default=300, metavar="N", help="of optimising; default: 300")
    command.add_argument("--mirrors", type=positive, default=1, metavar="N", help="along a pixel's side; default: 1")
    command.add_argument("--array", type=size, metavar="H,W", help="centre the patterns on this many mirrors")
    command.add_argument("--format", choices=("bmp", "png", "tif"), default="bmp", help="of 1 bit; default: bmp")
    command.add_argument("--clip", metavar="VIDEO", help="a scene like yours, for --compare")
    varied = "element, blur, density, frames, kind or photons; default: element=1,2,3 blur=0,1"
    command.add_argument("--compare", nargs="*", metavar="NAME=A,B", help=f"score all combinations of {varied}")
    for name in ("blur", "photons", "time_axis"):
        _add_option(command, name)

    command = add("mask", "build a mask from raw pictures of its patterns")
    command.add_argument("input", metavar="PICTURES", help="a stack or folder; repeats may run as AABB or ABAB")
    _add_output(command, "MASK", formats.MASK_OUTPUTS)
    command.add_argument("--frames", type=positive, metavar="T", help="patterns; default: as the pictures show")
    command.add_argument("--dark", type=options.number_or_word, metavar="FILE|LEVEL", help="with the mirrors off")
    command.add_argument("--white", metavar="FILE", help="pictures with the mask fully open")
    command.add_argument("--figure", metavar="FILE", help="the page; default: MASK_report.png")
    _add_groups(command, options.LayoutOptions)

    command = add("reconstruct", "recover the video in snapshots")
    _add_capture(command)
    _add_output(command, "OUTPUT", formats.VIDEO_OUTPUTS)
    _add_plugin(command)
    cluster = command.add_mutually_exclusive_group()
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler, or that of a JSON file")
    cluster.add_argument("--workers", type=positive, metavar="N", help="run on N Dask workers on this machine")
    _add_groups(command, *CAPTURE, options.OutputOptions, *METHOD, options.CalibrationOptions)

    command = add("simulate", "expose a video through a mask")
    command.add_argument("input", metavar="VIDEO", help="a video file, a folder of images or an array file")
    _add_output(command, "OUTPUT", f"{formats.ARRAY_OUTPUTS}, holding meas, mask and orig")
    command.add_argument("--mask", default="random", metavar="random|shifting|FILE", help="default: 8 random frames")
    command.add_argument("--density", type=level, default=0.5, metavar="D", help="the open share; default: 0.5")
    command.add_argument("--noise", type=level, default=0.0, metavar="SIGMA", help="for frames in [0, 1]")
    command.add_argument("--seed", type=natural, default=0, metavar="N", help="default: 0")
    command.add_argument("--snapshots", type=positive, metavar="N", help="at most; default: as many as the video fills")
    colour = command.add_mutually_exclusive_group()
    _add_option(colour, "bayer")
    colour.add_argument("--channels", type=int, choices=(1, 3), default=1, help="3 keeps colour; default: grey")
    _add_groups(command, *SCENE)

    command = add("evaluate", "score a method on scenes with true frames")
    command.add_argument("paths", nargs="+", metavar="PATH", help="files that hold orig and mask, or folders of them")
    command.add_argument("--mask", metavar="FILE", help="in place of each scene's own")
    command.add_argument("--json", metavar="FILE", help="every figure, and what it depends on")
    several: dict[str, Any] = {"action": "append", "default": []}
    command.add_argument("--run", metavar="NAME=FLAGS", help="run these options, as in 'fast=--refine 2'", **several)
    command.add_argument("--results", metavar="NAME=PATH", help="score another program's frames", **several)
    command.add_argument("--table", metavar="FILE", help="md, tex or csv", **several)
    command.add_argument("--results-only", action="store_true", help="run nothing")
    command.add_argument("--save-frames", metavar="DIR", help="writes DIR/NAME/SCENE.npz for each run")
    command.add_argument("--figure", metavar="FILE", help="the methods side by side: png, pdf, svg or jpg")
    command.add_argument("--add-noise", type=level, default=0.0, metavar="SIGMA", help="to the simulated snapshots")
    _add_plugin(command)
    _add_groups(command, *SCENE, *METHOD, options.CalibrationOptions)

    command = add("inspect", "report what a file holds, how it is read, and whether the mask fits")
    _add_capture(command)
    command.add_argument("--figure", metavar="FILE", help="the mask's offset across the field and over time")
    _add_groups(command, *CAPTURE, options.CalibrationOptions)

    command = add("finetune", "adapt the weights to your own mask and noise")
    command.add_argument("--mask", required=True, metavar="FILE", help="the mask; a snapshot beside it tells the noise")
    command.add_argument("--clips", metavar="PATH", help="a folder of videos or frame folders; default: synthetic")
    _add_output(command, "WEIGHTS", "a safetensors file")
    command.add_argument("--minutes", type=level, metavar="M", help="default: 10, unless --steps is given")
    command.add_argument("--steps", type=positive, default=0, metavar="N", help="for the network, and the refiner")
    command.add_argument("--seed", type=natural, default=0, metavar="N", help="default: 0")
    command.add_argument("--workdir", metavar="DIR", help="keeps logs and checkpoints, so that the run can resume")
    for name in ("weights", "noise", "bayer", "time_axis"):
        _add_option(command, name)
    _add_plugin(command)

    command = add("convert", "read the authors' PyTorch state dict, saved as safetensors")
    command.add_argument("input", metavar="STATE", help="a safetensors file")
    _add_output(command, "WEIGHTS", "a safetensors file")

    command = add("benchmark", "time the methods on this machine")
    command.add_argument("--json", metavar="FILE", help="every figure, and what it depends on")
    methods = ("default", "compact", "gap-tv", "paper")
    command.add_argument("--methods", nargs="+", choices=methods, default=list(methods), help="default: all")
    command.add_argument("--shape", type=shape, default=(8, 256, 256), metavar="T,H,W", help="default: 8,256,256")
    command.add_argument("--figure", metavar="FILE", help="also draw PSNR against seconds, over the settings")
    command.add_argument("--scenes", nargs="+", metavar="PATH", help="for the figure; default: the demo's scene")
    command.add_argument("--repeats", type=positive, default=5, metavar="N", help="default: 5")
    _add_option(command, "weights")
    _add_plugin(command)

    command = add("export", "write a StableHLO artefact that runs with JAX alone")
    _add_output(command, "FILE", "the artefact")
    command.add_argument("--shape", type=shape, required=True, metavar="T,H,W", help="of the mask")
    command.add_argument("--platform", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
    _add_plugin(command)
    _add_groups(command, options.ModelOptions)
    return parser
