"""OME-Zarr, against the format's schema, another library's writer and reader, and TensorStore's."""

import json

import numpy as np
import pytest
import tensorstore

import sci_jax
from sci_jax import CaptureWarning, InputError
from sci_jax.io.contents import Contents
from sci_jax.io.scenes import read_video
from tests.helpers import in_colour

zarr = pytest.importorskip("zarr")
ngff_zarr = pytest.importorskip("ngff_zarr")

MASK = sci_jax.random_mask((4, 16, 24))
COUNTS = np.random.default_rng(0).integers(1, 4000, (5, 16, 24), np.uint16)
EXACT = {"gain": 1, "noise": 0, "mask_check": "off", "sweep": "forward"}


def by_tensorstore(path):
    return tensorstore.open({"driver": "zarr3", "kvstore": f"file://{path}"}).result().read().result()


@pytest.fixture
def mask_file(tmp_path):
    np.save(tmp_path / "mask.npy", MASK)
    return tmp_path / "mask.npy"


@pytest.mark.filterwarnings("ignore:the result leaves")
@pytest.mark.parametrize("colour", [False, True])
def test_a_result_fits_the_schema_and_others_read_its_frames_and_units(colour, video, tiny_weights, tmp_path):
    truth = video[:12, :16, :24]
    part = {"snapshots": "1:", "roi": "4,2,12,10", "frame_interval": "50us", "pixel_size": 20}
    y = sci_jax.simulate(in_colour(truth) if colour else truth, MASK)
    result = sci_jax.reconstruct(y, MASK, weights=tiny_weights, **EXACT, **part)
    sci_jax.save_video(f"{tmp_path}/out.ome.zarr/", result)  # as a shell completes a folder's name
    store = tmp_path / "out.ome.zarr"
    for folder, values in ((store, result.frames), (store / "uncertainty", result.uncertainty)):
        expected = np.moveaxis(result.as_video(values), -1, 1) if colour else result.as_video(values)
        assert np.array_equal(by_tensorstore(folder / "0"), expected)
        ngff_zarr.validate(json.loads((folder / "zarr.json").read_bytes())["attributes"], version="0.5")
        (image,) = ngff_zarr.from_ngff_zarr(str(folder)).images
        assert np.array_equal(image.data.compute(), expected) and "".join(image.dims) == ("tcyx" if colour else "tyx")
        assert [image.scale[axis] for axis in "tyx"] == pytest.approx([50e-6, 20, 20])
        assert [image.translation[axis] for axis in "tyx"] == pytest.approx([200e-6, 40, 80])
        assert [image.axes_units[axis] for axis in "tx"] == ["second", "micrometer"]
    assert json.loads(zarr.open_group(store).attrs["sci_jax"]["record"]) == json.loads(json.dumps(result.record))
    assert np.array_equal(read_video(store).read(), result.as_video(result.frames))
    with pytest.raises(InputError, match="already exists"):
        sci_jax.save_video(store, result)


def test_times_with_gaps_get_no_unit(tmp_path):
    gaps = {"frame_interval": 1, "snapshot_interval": 10}
    sci_jax.save_video(tmp_path / "out.zarr", sci_jax.reconstruct(0 * COUNTS, MASK, method="gap-tv", **EXACT, **gaps))
    assert zarr.open_group(tmp_path / "out.zarr").attrs["ome"]["multiscales"][0]["axes"][0].keys() == {"name", "type"}


def test_a_simulation_is_a_capture_with_its_pattern(cli, video, tmp_path):
    np.save(tmp_path / "video.npy", in_colour(video[:16, :32, :48]))
    for name in ("a.npz", "a.ome.zarr"):
        assert cli("simulate", tmp_path / "video.npy", "-o", tmp_path / name, "--bayer", "grbg")[0] == 0
    plain, stored = (sci_jax.read_capture(tmp_path / name) for name in ("a.npz", "a.ome.zarr"))
    assert np.array_equal(stored.y, plain.y) and np.array_equal(stored.mask, plain.mask) and stored.bayer == "grbg"


def write_image(path, values, dims, version="0.5"):
    scale = dict.fromkeys(dims.replace("c", ""), 6.5) | ({"t": 2.0} if "t" in dims else {})
    units = {axis: "millisecond" if axis == "t" else "micrometer" for axis in scale}
    image = ngff_zarr.to_ngff_image(values, list(dims), scale, axes_units=units)
    ngff_zarr.to_ngff_zarr(str(path), ngff_zarr.to_multiscales(image, []), version=version)
    return path


@pytest.mark.slow  # that writer needs a newer NumPy than the quick tier's
@pytest.mark.parametrize(
    ("dims", "shape", "version"),
    [("tyx", (5,), "0.5"), ("tczyx", (5, 1, 1), "0.4"), ("tczyx", (1, 1, 5), "0.5"), ("cyx", (5,), "0.4")],
)
def test_another_programs_image_is_read_with_its_units(dims, shape, version, mask_file, tmp_path):
    path = write_image(tmp_path / "run", COUNTS.reshape(*shape, 16, 24), dims, version)
    capture = sci_jax.read_capture(path, mask_file)
    assert np.array_equal(capture.y, COUNTS) and np.array_equal(capture.snapshots[3], COUNTS[3])
    assert capture.options["pixel_size"] == 6.5
    assert capture.options.get("snapshot_interval") == (0.002 if dims[0] == "t" and shape[0] > 1 else None)


@pytest.mark.slow
def test_two_channels_are_picked_by_name_and_times_with_depth_are_refused(mask_file, tmp_path):
    both = np.stack([0 * COUNTS + 1, COUNTS], 1)
    path = write_image(tmp_path / "two.ome.zarr", both, "tcyx")
    assert np.array_equal(sci_jax.read_capture(f"{path}:channel2", mask_file).y, COUNTS)
    with pytest.raises(InputError, match="could be any of channel1"):
        sci_jax.read_capture(path, mask_file)
    with pytest.raises(InputError, match="both times and planes"):
        sci_jax.read_capture(write_image(tmp_path / "deep.ome.zarr", both, "tzyx"), mask_file)


def test_a_store_that_is_not_whole_is_never_taken_for_one(mask_file, tmp_path):
    store = tmp_path / "out.ome.zarr"
    sci_jax.save_video(store, sci_jax.reconstruct(0 * COUNTS, MASK, method="gap-tv", **EXACT))
    assert not Contents.open(store).require("truth").read().any()
    (store / "0/c/7/0/0").unlink()
    assert np.isnan(by_tensorstore(store / "0")[7]).all()
    with pytest.raises(InputError, match="only 95% of frames"):
        Contents.open(store)
    (store / "zarr.json").unlink()
    with pytest.raises(InputError, match="not a whole Zarr store"):
        Contents.open(store)

    zarr.create_array(tmp_path / "stopped.zarr", shape=COUNTS.shape, chunks=(1, 16, 24), dtype="u2")[:2] = COUNTS[:2]
    with pytest.warns(CaptureWarning, match="only 40% of its chunks"):
        sci_jax.read_capture(tmp_path / "stopped.zarr", mask_file)


def test_chunks_that_are_pickles_are_never_read(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=COUNTS, zarr_format=2, compressors=None)
    header = json.loads((tmp_path / "a.zarr/.zarray").read_bytes())
    (tmp_path / "a.zarr/.zarray").write_text(json.dumps(header | {"compressor": {"id": "pickle", "protocol": 5}}))
    with pytest.raises(InputError, match="pickle"):
        Contents.open(tmp_path / "a.zarr")
