"""Train from a config file. Running the same command again resumes."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sci_jax.cli.reporting import run_command
from sci_jax.errors import InputError

if TYPE_CHECKING:
    from ml_collections import ConfigDict


def load_config(name: str, overrides: Sequence[str] = ()) -> "ConfigDict":
    """The config of `FILE[:VARIANT]`, with overrides such as `--config.batch=4`."""
    from absl import flags
    from ml_collections import config_flags

    def parse(arguments: Sequence[str]) -> "ConfigDict":
        values = flags.FlagValues()
        config_flags.DEFINE_config_file("config", flag_values=values, sys_argv=["main", *arguments])
        values(["main", *arguments])
        return values.config

    for override in overrides:
        if not re.match(r"--config\.[\w.]+=", override):  # `--config.flag false` would leave the flag true
            raise InputError(f"cannot read {override!r}; write an override as --config.FIELD=VALUE")
    if not Path(name.split(":")[0]).is_file():
        raise InputError(f"{name}: no such config file")
    try:
        return parse([f"--config={name}", *overrides])
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, SyntaxError, flags.Error) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name}: {' '.join(str(error).split())}") from error


def _train(arguments: argparse.Namespace, overrides: list[str]) -> None:
    from sci_jax.inference import enable_compilation_cache
    from sci_jax.training import train_and_evaluate
    from sci_jax.training.cluster import join_cluster

    if arguments.coordinator:  # first, since a config may ask JAX for its devices
        join_cluster(arguments.coordinator, arguments.processes, arguments.process_id)
    enable_compilation_cache()
    file, _, variant = arguments.config.partition(":")
    default_workdir = Path("runs", "-".join(filter(None, [Path(file).stem, variant])))
    train_and_evaluate(load_config(arguments.config, overrides), arguments.workdir or default_workdir)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m sci_jax.main",
        description=__doc__,
        epilog="Set any field of the config with --config.FIELD=VALUE.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", required=True, metavar="FILE[:VARIANT]")
    parser.add_argument("--workdir", metavar="DIR", help="default: runs/ and the config's name")
    parser.add_argument("--coordinator", metavar="auto|HOST:PORT", help="join other hosts; HOST is process 0's")
    parser.add_argument("--processes", type=int, metavar="N")
    parser.add_argument("--process-id", type=int, metavar="I")
    arguments, overrides = parser.parse_known_args(argv)
    return run_command(lambda: _train(arguments, overrides))


if __name__ == "__main__":
    sys.exit(main())
