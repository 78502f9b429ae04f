from argparse import Namespace

from sci_jax.atomic import check_output, write_json
from sci_jax.cli.arguments import given_options, input_files, load_plugin
from sci_jax.evaluation.protocol import Scores, find_scenes, mean_scores, score_files
from sci_jax.inference import Reconstructor, enable_compilation_cache
from sci_jax.io.contents import split_spec

COLUMNS = {
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "rgb_psnr": ("RGB PSNR", ".2f"),
    "context_psnr": ("in context", ".2f"),
    "coverage": ("within 2 sd", ".1%"),
    "rank_correlation": ("rank corr.", ".2f"),
    "seconds": ("seconds", ".2f"),
}


def run(arguments: Namespace) -> None:
    files, options = find_scenes(arguments.paths), given_options(arguments)
    if arguments.json:
        check_output(arguments.json, [*input_files(arguments), *(split_spec(file)[0] for file in files.values())])
    load_plugin(arguments)
    enable_compilation_cache()
    Reconstructor(**options)  # so that bad weights are not blamed on the first scene
    scenes, width, shown = dict[str, Scores](), max(len("scene"), *map(len, files)), list[str]()

    def print_row(name: str, scores: Scores) -> None:
        if shown != (columns := [column for column in COLUMNS if column in scores]):
            shown[:] = columns
            print("scene".ljust(width), *(COLUMNS[column][0].rjust(11) for column in shown))
        print(name.ljust(width), *(format(scores[c], COLUMNS[c][1]).rjust(11) for c in shown), flush=True)

    settings = {"add_noise": arguments.add_noise, "progress": True, **options}
    settings |= {"shear_axis": arguments.shear_axis, "frames": arguments.frames}
    for name, scenes[name] in score_files(files, arguments.mask, arguments.time_axis, **settings):
        print_row(name, scenes[name])
    print_row("mean", mean := mean_scores(scenes.values()))
    if arguments.json:
        write_json(arguments.json, {"scenes": scenes, "mean": mean, "options": options})
