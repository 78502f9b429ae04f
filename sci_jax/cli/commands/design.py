import dataclasses
import json
from argparse import Namespace
from pathlib import Path

from PIL import Image

from sci_jax import __version__
from sci_jax.atomic import atomic_path, check_output
from sci_jax.cli.arguments import flags_of
from sci_jax.design.comparing import compare, read_choices
from sci_jax.design.patterns import Design, mirror_margins, mirror_pictures
from sci_jax.errors import InputError
from sci_jax.inference import enable_compilation_cache
from sci_jax.io import writers
from sci_jax.io.scenes import read_video
from sci_jax.options import CameraOptions, LayoutOptions
from sci_jax.physics.lab_camera import LabCamera


def _print_comparison(arguments: Namespace, design: Design) -> None:
    choices = read_choices(arguments.compare)
    camera = LabCamera.of(flags_of(CameraOptions, arguments) | CameraOptions(element=None))
    clip = read_video(arguments.clip, **flags_of(LayoutOptions, arguments))
    for number, (chosen, scores) in enumerate(compare(clip, design, camera, choices)):
        if not number:
            print(f"| {' | '.join(choices)} | PSNR, dB | SSIM |\n{'|---' * (len(choices) + 2)}|")
        values = " | ".join(value if isinstance(value, str) else f"{value:g}" for value in chosen.values())
        print(f"| {values} | {scores['psnr']:.2f} | {scores['ssim']:.3f} |", flush=True)


def _write(arguments: Namespace, design: Design, margins: list[tuple[int, int]]) -> None:
    mask = design.mask()
    record = {"version": __version__, **dataclasses.asdict(design), "mirrors": arguments.mirrors, "margins": margins}
    with atomic_path(arguments.output) as folder:
        folder.mkdir()
        for number, picture in enumerate(mirror_pictures(mask, arguments.mirrors, margins)):
            Image.fromarray(picture).save(folder / f"pattern_{number:03d}.{arguments.format}")
        writers.write_arrays(folder / "mask.npz", {"mask": mask}, {"record": json.dumps(record)})
    print(
        f"wrote {Path(arguments.output)}: {len(mask)} pictures of {picture.shape[0]}x{picture.shape[1]} mirrors, "
        f"and mask.npz of {design.size[0]}x{design.size[1]} pixels, {mask.mean():.0%} open"
    )


def run(arguments: Namespace) -> None:
    if (arguments.compare is None) != (arguments.clip is None):
        raise InputError("--compare and --clip go together")
    if not (arguments.output or arguments.clip):
        raise InputError("name a folder for the patterns with -o, or give --clip and --compare")
    frames, height, width = arguments.shape
    given = {name: getattr(arguments, name) for name in ("element", "kind", "density", "seed", "steps")}
    design = Design(frames, (height, width), **given)
    margins = mirror_margins(design.size, arguments.mirrors, arguments.array)
    if arguments.output:
        check_output(arguments.output, folder=True)
    enable_compilation_cache()
    if arguments.clip:
        _print_comparison(arguments, design)
    if arguments.output:
        _write(arguments, design, margins)
