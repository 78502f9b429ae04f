from argparse import Namespace

from sci_jax.atomic import atomic_path, check_output
from sci_jax.cli.arguments import given_options, input_files, load_plugin
from sci_jax.inference import Options
from sci_jax.inference.export import export


def run(arguments: Namespace) -> None:
    check_output(arguments.output, input_files(arguments))
    load_plugin(arguments)
    artefact = export(arguments.shape, arguments.platform, Options(**given_options(arguments)))
    with atomic_path(arguments.output) as draft:
        draft.write_bytes(artefact)
    print(f"wrote {arguments.output}: {len(artefact) / 1e6:.1f} MB for {arguments.platform}")
