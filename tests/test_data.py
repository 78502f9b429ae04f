import numpy as np
import pytest
from PIL import Image

from sci_jax import InputError
from sci_jax.data import sources
from sci_jax.data.corpus import held_out_names, load_corpus
from sci_jax.data.sampler import CropSampler, MixedSampler, with_aliased_scales
from sci_jax.io.writers import write_videos
from tests.helpers import run_python


def flat_frames(folder, levels, size=(70, 90)):
    folder.mkdir(parents=True)
    for number, level in enumerate(levels):
        Image.new("RGB", size[::-1], (level,) * 3).save(folder / f"{number}.png")


def load(source, tmp_path, **options):
    return load_corpus(str(source), side=32, frames=4, cache=str(tmp_path / "cache"), **options)


def test_davis_layout_is_decoded_once_in_order_and_split_by_whole_clips(tmp_path, monkeypatch):
    for number, name in enumerate(["bear", "bus", "cows"]):
        flat_frames(tmp_path / "DAVIS/JPEGImages/480p" / name, range(50 * number, 50 * number + 12), (110, 130))
        flat_frames(tmp_path / "DAVIS/Annotations/480p" / name, [255] * 12)
    first = load(tmp_path / "DAVIS", tmp_path)
    assert (len(first.training), len(first.held_out)) == (2, 1)
    levels = sorted(pyramid[0][:, 0, 0].tolist() for pyramid in first.training + first.held_out)
    assert levels == [list(range(start, start + 12)) for start in (0, 50, 100)]
    assert [volume.shape for volume in first.training[0]] == [(12, 110, 130), (12, 88, 104), (12, 68, 81)]

    monkeypatch.setattr(sources, "iter_folder", lambda folder: pytest.fail("decoded again"))
    again = load(tmp_path / "DAVIS", tmp_path, synthetic_clips=20, seed=5)
    assert again.held_out_names == first.held_out_names


def test_no_synthetic_clip_is_cut_from_a_held_out_one(tmp_path):
    (held_out,) = held_out_names(names := ["bear", "bus", "cows"], 0.075)
    for name in names:
        flat_frames(tmp_path / "clips" / name, [250 if name == held_out else 20] * 12, (110, 130))
    corpus = load(tmp_path / "clips", tmp_path, synthetic_clips=20, slowed_clips=10)
    assert corpus.held_out[0][0].min() == 250 and len(corpus.synthetic) == 30
    assert max(np.mean(clip[0] > 60) for clip in corpus.synthetic) < 0.15  # small objects have any brightness


def test_a_changed_clip_is_decoded_again(tmp_path):
    for name in "ab":
        flat_frames(tmp_path / "clips" / name / "frames", [10] * 4)
    load(tmp_path / "clips", tmp_path)
    for name in "ab":
        Image.new("L", (90, 70), 99).save(tmp_path / "clips" / name / "frames" / "4.png")
    assert load(tmp_path / "clips", tmp_path).training[0][0][:, 0, 0].tolist() == [10, 10, 10, 10, 99]


def test_videos_load_and_an_unreadable_one_is_named(video, tmp_path):
    write_videos({tmp_path / "clips/a.mp4": video[:9], tmp_path / "clips/b.MP4": video[:9]}, {})
    assert np.abs(load(tmp_path / "clips", tmp_path).training[0][0] / 255 - video[:9]).mean() < 0.02
    (tmp_path / "clips/broken.mp4").write_bytes((tmp_path / "clips/a.mp4").read_bytes()[:900])
    with pytest.raises(InputError, match=r"broken\.mp4"):
        load(tmp_path / "clips", tmp_path)


def test_an_empty_source_is_an_error(tmp_path):
    with pytest.raises(InputError, match="holds no clips"):
        load(tmp_path, tmp_path)
    with pytest.raises(InputError, match="no such"):
        load(tmp_path / "missing", tmp_path)


@pytest.mark.slow
def test_tfds_davis_as_array_record_and_as_tfrecord(tmp_path):
    pytest.importorskip("tensorflow_datasets")
    script = """
import io, os, pathlib, struct, sys
os.environ["TFDS_DATA_DIR"] = sys.argv[1]
import tensorflow_datasets as tfds
from PIL import Image
from sci_jax.data.corpus import load_corpus
tfds.core.utils.gcs_utils._is_gcs_disabled = True

def png(level):  # encoding an array would need TensorFlow
    Image.new("RGB", (50, 40), (level,) * 3).save(file := io.BytesIO(), "png")
    return io.BytesIO(file.getvalue())

class SmallDavis(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("2.1.0")
    def _info(self):
        video = tfds.features.Sequence({"frames": tfds.features.Image(shape=(None, None, 3))})
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict({"video": video}))
    def _split_generators(self, manager):
        return {"train": self._generate_examples([0, 1]), "validation": self._generate_examples([2])}
    def _generate_examples(self, clips):
        for clip in clips:
            yield clip, {"video": {"frames": [png(10 * clip + t) for t in range(4)]}}

offline = tfds.download.DownloadConfig(try_download_gcs=False)
SmallDavis(file_format="array_record").download_and_prepare(download_config=offline)
def show(cache):
    corpus = load_corpus("tfds:small_davis", side=32, frames=4, cache=sys.argv[1] + cache)
    print(sorted(clip[0][:, 0, 0].tolist() for clip in corpus.training + corpus.held_out))
show("/first")

from array_record.python.array_record_module import ArrayRecordReader
folder = pathlib.Path(SmallDavis().data_dir)
for path in list(folder.glob("*.array_record-*")):  # TFDS would need TensorFlow to write these
    records = (struct.pack("<Q4x", len(data)) + data + bytes(4) for data in ArrayRecordReader(str(path)).read_all())
    path.with_name(path.name.replace("array_record", "tfrecord")).write_bytes(b"".join(records))
    path.unlink()
(info := folder / "dataset_info.json").write_text(info.read_text().replace("array_record", "tfrecord"))
show("/second")
"""
    (tmp_path / "build.py").write_text(script)
    assert run_python(tmp_path / "build.py", tmp_path).count("[[0, 1, 2, 3], [10, 11, 12, 13], [20, 21, 22, 23]]") == 2


def test_crops_are_blocks_under_all_sixteen_symmetries():
    t, row, column = np.indices((4, 7, 9))
    sampler = CropSampler([[(63 * t + 9 * row + column).astype("u1")]], 3, 2)
    rng = np.random.default_rng(0)
    crops = np.array([sampler.draw(rng) for _ in range(2000)], int)
    steps = {tuple(np.unique(np.diff(crop, axis=axis)).item() for axis in range(3)) for crop in crops}
    assert steps == {
        (63 * a, b * p, c * q)
        for a, b, c in 1 - 2 * np.indices((2, 2, 2)).reshape(3, -1).T
        for p, q in ((9, 1), (1, 9))
    }
    assert (crops.min(), crops.max()) == (0, 251)


def test_a_bayer_plane_is_one_more_scale_of_every_second_pixel():
    _, row, column = np.indices((2, 8, 8))
    sampler = CropSampler([with_aliased_scales([(8 * row + column).astype("u1")])], 3, 2)
    rng = np.random.default_rng(0)
    spans = [np.ptp(sampler.draw(rng)) for _ in range(200)]
    assert set(spans) == {18, 36} and 80 < spans.count(36) < 120


def test_a_crop_depends_only_on_seed_step_and_place(video):
    sampler = MixedSampler([[(255 * video).astype("u1")]], [], 0, 16, 4, seed=1)
    assert np.array_equal(sampler.crops(7, range(4))[2:], sampler.crops(7, [2, 3]))
    assert not np.array_equal(sampler.crops(7, range(4)), sampler.crops(8, range(4)))
