import json
import pickle

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import sci_jax
from experiments import compact_reference
from sci_jax.models import PaperNetwork
from sci_jax.models.weights import SHIPPED, SHIPPED_CTM_SCI, load_weights, save_weights
from tests.helpers import DATA, random_snapshot, random_weights


def test_round_trip_keeps_settings_and_values(tmp_path):
    model = PaperNetwork(2, 8, 1, 1, (2, 4, 4), ("dilated", "dilated"), fusion=False)
    weights = random_weights(model.weight_shapes())
    save_weights(tmp_path / "w", model, weights)
    loaded_model, loaded = load_weights(tmp_path / "w")
    assert loaded_model.settings() == model.settings()
    np.testing.assert_equal(loaded, weights)


@pytest.mark.parametrize("name", ["compact", "paper"])
def test_format_1_files_still_give_their_results(name):
    """Never regenerate these files: they stand for weights that users hold."""
    model, weights = load_weights(DATA / "format1" / f"{name}.safetensors")
    frames = jax.jit(model.run)(weights, *random_snapshot(1, 2, 16, 16)).frames
    np.testing.assert_allclose(frames, np.load(DATA / "format1" / f"{name}.npy"), atol=1e-4)


def test_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.parent.iterdir()) < 30e6
    assert SHIPPED_CTM_SCI.stat().st_size < 10e6


@pytest.mark.parametrize(("method", "file"), [("default", SHIPPED), ("ctm-sci", SHIPPED_CTM_SCI)])
def test_shipped_weights_pass_the_check_that_loading_spares_them(method, file, tmp_path):
    (copy := tmp_path / "copy.safetensors").write_bytes(file.read_bytes())
    run = sci_jax.Reconstructor(weights=copy)
    assert run.compiled.model == sci_jax.Reconstructor(method=method).compiled.model
    assert bool(run.compiled_refiner) == (method == "default")


def rewritten(change_tensors=lambda tensors: None, **header):
    def write(good, path):
        tensors = load_file(good)
        change_tensors(tensors)
        content = {"format_version": 1, "model": {"name": "compact", "phases": 2, "channels": 32}} | header
        save_file(tensors, path, {"sci_jax": json.dumps(content)})

    return write


BAD_FILES = {
    "no such file": lambda good, path: None,
    "not a whole safetensors": lambda good, path: path.write_bytes(good.read_bytes()[:-100]),
    "is a pickle": lambda good, path: path.write_bytes(pickle.dumps({"weights": [1, 2, 3]})),
    "sci-jax convert": lambda good, path: save_file(load_file(good), path),
    "upgrade sci-jax": rewritten(format_version=4),
    "--plugin": rewritten(model={"name": "someone's"}),
    "bad settings": rewritten(model={"name": "compact", "depth": 3}),
    "unknown refiner": rewritten(refiner={"name": "someone's"}),
    "rounds must be a positive": rewritten(refiner={"name": "groups", "rounds": 0}),
    "positive levels": rewritten(refiner={"name": "groups", "last_level": 0}),
    "has shape": rewritten(model={"name": "compact", "phases": 3, "channels": 32}),
    "phases.encode.bias is missing": rewritten(lambda tensors: tensors.pop("phases.encode.bias")),
    "not part of the model": rewritten(lambda tensors: tensors.update(extra=np.ones(1))),
    "NaN": rewritten(lambda tensors: tensors["phases.encode.bias"].fill(np.nan)),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_weights_are_refused_by_name_and_cause(cause, tiny_weights, tmp_path):
    BAD_FILES[cause](tiny_weights, tmp_path / "bad.safetensors")
    with pytest.raises(sci_jax.InputError, match=rf"bad\.safetensors: .*{cause}"):
        sci_jax.Reconstructor(weights=tmp_path / "bad.safetensors")


def test_convert_command_reads_recipe_files_and_names_what_is_missing(cli, tmp_path):
    recipe = {name: w.astype("f2") for name, w in random_weights(compact_reference.shapes(3, 32, 2)).items()}
    save_file(recipe, tmp_path / "recipe")
    assert cli("convert", tmp_path / "recipe", "-o", tmp_path / "out")[0] == 0
    model, weights = load_weights(tmp_path / "out")
    assert model.settings() == {"name": "compact", "phases": 3, "channels": 32, "patch": 2}
    assert np.array_equal(weights["phases.block.attention2.qkv_kernel"], recipe["dsa.qkv.kernel"])
    del recipe["decode.bias"]
    save_file(recipe, tmp_path / "recipe")
    status, _, errors = cli("convert", tmp_path / "recipe", "-o", tmp_path / "other")
    assert status == 2 and "decode.bias is missing" in errors and not (tmp_path / "other").exists()
