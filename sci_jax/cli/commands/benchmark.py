from argparse import Namespace

from sci_jax.atomic import check_output, write_json
from sci_jax.cli.arguments import input_files, load_plugin
from sci_jax.evaluation.timing import Row, benchmark, describe_machine
from sci_jax.limits import check_snapshot_size


def _line(row: Row) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in row.items()
    )


def run(arguments: Namespace) -> None:
    check_snapshot_size(*arguments.shape)
    if arguments.json:
        check_output(arguments.json, input_files(arguments))
    load_plugin(arguments)
    print(_line(machine := describe_machine()), flush=True)
    cases = []
    for case in benchmark(arguments.methods, machine, arguments.shape, arguments.weights, arguments.repeats):
        print(_line(case), flush=True)
        cases.append(case)
    if arguments.json:
        write_json(arguments.json, {"machine": machine, "cases": cases})
