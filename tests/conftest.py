import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from sci_jax.cli import main
from sci_jax.data.synthetic import demo_video
from sci_jax.inference import enable_compilation_cache
from sci_jax.models import CompactNetwork
from sci_jax.models.weights import save_weights
from tests.helpers import ROOT, random_weights

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One cache for all workers and subprocesses: the user's is left alone, and each program compiles once."""
    base = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
    enable_compilation_cache()


@pytest.fixture(scope="session")
def video():
    """32 frames of 128x128, with a slow pan and a faster object."""
    return demo_video(32)[:, 110:238, 64:192].astype(np.float32)


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    path, model = tmp_path_factory.mktemp("weights") / "tiny.safetensors", CompactNetwork(2, 32)
    save_weights(path, model, random_weights(model.weight_shapes(), 0.2))
    return path


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status and what it printed."""

    def run(*arguments):
        try:
            # Python hides these from a user; pytest would put a library's among the command's messages.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def field_data():
    folder = Path(os.environ.get("SCI_JAX_DATA", ROOT.parent / "shared"))
    if not (folder / "benchmark").is_dir():
        pytest.skip("needs other people's data: set SCI_JAX_DATA to a folder that holds benchmark/ and captures/")
    return folder
