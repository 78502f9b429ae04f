"""What test_viewer.py runs on a virtual screen: a user's way through the panel."""

import sys
from pathlib import Path

import numpy as np
import psutil

import sci_jax
from examples.drive_napari import open_panel, wait_for

folder = Path(sys.argv[1])
viewer, panel = open_panel(folder)
assert "unequal light" in panel.log.toPlainText() and "mask check: fits" in panel.log.toPlainText()
assert np.allclose(viewer.layers["snapshots"].scale, [400, 20, 20]) and panel.snapshot.maximum() == 3

viewer.add_shapes([[20 * 15.5, 20 * 31.5], [20 * 47.5, 20 * 71.5]], shape_type="rectangle", units=("µm", "µm"))
panel.rectangle_button.click()
assert [box.value() for box in panel.region] == [32, 16, 40, 32]
panel.snapshot.setValue(2)

panel.run_button.click()
(solver,) = (child for child in psutil.Process().children() if "sci_jax.viewer.solver" in child.cmdline())
panel.cancel_button.click()
assert not panel.is_busy and not solver.is_running() and "frames" not in viewer.layers

added = []
viewer.layers.events.inserted.connect(lambda event: added.append((event.value.name, panel.is_busy)))
panel.run_button.click()
wait_for(panel)
assert added == [("GAP-TV", True), ("frames", True), ("uncertainty", True)]
capture = sci_jax.read_capture(folder / "snapshots.ome.tif", folder / "mask.npz")
expected = sci_jax.reconstruct(capture, dark=folder / "dark.tif", snapshots="2:3", roi="32,16,40,32")
np.testing.assert_allclose(viewer.layers["frames"].data, expected.frames[0], atol=1e-4)
np.testing.assert_allclose(viewer.layers["frames"].translate, [800, 320, 640])
assert np.ptp(viewer.screenshot(flash=False)[..., :3]) > 100

panel.flags.setText(f"{panel.flags.text()} --method gap-tv")
panel.open_button.click()
wait_for(panel)
panel.save(str(folder / "whole.ome.zarr"))
wait_for(panel)
(frames,) = viewer.open(folder / "whole.ome.zarr", plugin="sci-jax")
assert frames.data.shape == (32, 128, 160) and np.allclose(frames.scale, [50, 20, 20])

panel.capture_file.setText(str(folder / "<b>absent.tif"))
panel.open_button.click()
wait_for(panel)
assert "<b>absent.tif: no such file" in panel.log.toPlainText() and not panel.run_button.isEnabled()
viewer.close()
print("all is well")
