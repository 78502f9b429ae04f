"""FITS as Astropy writes it, and SPE and SIF files put together from their layouts."""

import struct

import numpy as np
import pytest

import sci_jax
from sci_jax import CaptureWarning, InputError

fits = pytest.importorskip("astropy.io.fits")
pytest.importorskip("sif_parser")

COUNTS = np.random.default_rng(0).integers(65536, size=(5, 16, 24), dtype=np.uint16)


@pytest.fixture
def read(tmp_path):
    np.save(tmp_path / "mask.npy", sci_jax.random_mask((4, 16, 24)))
    return lambda name: sci_jax.read_capture(f"{tmp_path}/{name}", tmp_path / "mask.npy")


def write_fits(path):
    fits.PrimaryHDU(COUNTS).writeto(path)  # as signed numbers with an offset


def write_compressed_fits(path):
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(COUNTS)]).writeto(path)


def spe_header(version, footer_at=0):
    header = bytearray(4100)
    fields = {42: ("H", 24), 656: ("H", 16), 108: ("h", 3), 1446: ("i", 5), 1992: ("f", version), 678: ("Q", footer_at)}
    for offset, (kind, value) in fields.items():
        struct.pack_into(f"<{kind}", header, offset, value)
    return header


def write_winspec(path):
    path.write_bytes(spe_header(2.5) + COUNTS.tobytes())


def write_lightfield(path, regions=1):
    """Each frame is followed by 16 bytes of time stamps."""
    body = b"".join(bytes(768 * (regions - 1)) + frame.tobytes() + b"\xff" * 16 for frame in COUNTS)
    region = '<DataBlock type="Region" count="1" width="24" height="16" size="768" stride="768"/>'
    frame = f'<DataBlock type="Frame" count="5" size="{768 * regions}" stride="{768 * regions + 16}">'
    footer = f'<SpeFormat xmlns="urn:spe"><DataFormat>{frame}{region * regions}</DataBlock></DataFormat></SpeFormat>'
    path.write_bytes(spe_header(3, 4100 + len(body)) + body + footer.encode())


def write_sif(path):
    times = f"65559 0 0 1 1700000000 -60 {' ' * 9}\0 0 0.001 0.002 0.002 1 \0 0.002 1e-06 0 1 0 0 0 0 {'0 ' * 17}0 0"
    lines = ["Andor Technology Multi-Channel File", "65538 1", times, "DU888", "24 16 1", "a ", "65538 0", ""]
    lines += ["65538 \1 \2 \3 \0 0 0", *["0"] * 8, "65536 none", "65539 0 1 0 0", "0 1 0 0", "0 1 0 0", "422", "13"]
    lines += ["13", "13", "1", "x6", "Counts1", "y65541 1 16 24 1 5 1 1920 384", "65538 1 16 24 1 1 1 0", *["0"] * 6]
    path.write_bytes("\n".join([*lines, ""]).encode() + COUNTS.astype("<f4").tobytes())


WRITERS = {"a.fits": write_fits, "a.fz": write_compressed_fits, "a.SPE": write_winspec, "b.spe": write_lightfield}
WRITERS["a.sif"] = write_sif


@pytest.mark.parametrize("name", WRITERS)
def test_a_recording_is_read_whole_or_refused(name, read, tmp_path):
    WRITERS[name](path := tmp_path / name)
    capture = read(name)
    assert np.array_equal(capture.y, COUNTS) and np.array_equal(capture.snapshots[4], COUNTS[4])
    assert capture.options.get("snapshot_interval") == (0.002 if name == "a.sif" else None)
    whole = path.read_bytes()
    for length in (60, len(whole) // 2, len(whole) - 2000):
        (tmp_path / f"cut{length}{name}").write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"cut{length}"):
            read(f"cut{length}{name}")


def test_a_region_of_an_spe_file_is_picked_by_name(read, tmp_path):
    write_lightfield(tmp_path / "two.spe", 2)
    assert np.array_equal(read("two.spe:region2").y, COUNTS)


def test_a_fits_header_gives_the_bayer_pattern_unless_it_may_be_turned(read, tmp_path):
    fits.writeto(tmp_path / "a.fits", COUNTS, fits.Header({"BAYERPAT": "GRBG"}))
    fits.writeto(tmp_path / "b.fits", COUNTS, fits.Header({"BAYERPAT": "GRBG", "ROWORDER": "BOTTOM-UP"}))
    assert read("a.fits").bayer == "grbg"
    with pytest.warns(CaptureWarning, match="--bayer"):
        assert read("b.fits").bayer is None


def test_a_missing_library_names_its_extra(read, tmp_path, monkeypatch):
    write_fits(tmp_path / "a.fits")
    monkeypatch.setitem(__import__("sys").modules, "astropy.io.fits", None)
    with pytest.raises(InputError, match=r"pip install '\.\[cameras\]'"):
        read("a.fits")
