"""Drive the napari panel on the simulated camera's files, and take a picture of the window.

    python examples/drive_napari.py FOLDER PICTURE

FOLDER is the one that examples/simulated_camera.py wrote.
"""

import sys
import time
from pathlib import Path
from typing import Any

import napari
from qtpy.QtWidgets import QApplication


def wait_for(panel: Any) -> float:
    """Keep the window going until the panel is idle. It returns the longest that the window went unserved."""
    longest = 0.0
    while panel.is_busy:
        began = time.monotonic()
        QApplication.processEvents()
        longest = max(longest, time.monotonic() - began)
        time.sleep(0.02)
    return longest


def open_panel(folder: Path) -> tuple[napari.Viewer, Any]:
    viewer = napari.Viewer()
    viewer.window.resize(1400, 800)
    _, panel = viewer.window.add_plugin_dock_widget("sci-jax", "Reconstruct")
    panel.capture_file.setText(str(folder / "snapshots.ome.tif"))
    panel.mask_file.setText(str(folder / "mask.npz"))
    panel.flags.setText(f'--dark "{folder / "dark.tif"}"')
    panel.open_button.click()
    wait_for(panel)
    return viewer, panel


def main(folder: Path, picture: str) -> None:
    viewer, panel = open_panel(folder)
    panel.snapshot.setValue(1)
    for box, value in zip(panel.region, (64, 16, 80, 96), strict=True):
        box.setValue(value)
    panel.run_button.click()
    print(f"the window went unserved for {wait_for(panel):.2f} s at most")
    viewer.screenshot(picture, canvas_only=False, flash=False)
    viewer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
