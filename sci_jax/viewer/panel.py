"""The panel: open a capture, try a snapshot and a region, and save the whole. Other processes do the work."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.qt.threading import create_worker
from qtpy import QtWidgets as widgets
from qtpy.QtCore import QProcess

from sci_jax.viewer.placement import UNCERTAINTY_STYLE, result_placement

FIRST_REGION_SIDE = 256
SAVED_FORMATS = "OME-Zarr (*.ome.zarr);;TIFF (*.tif);;HDF5 (*.h5);;MATLAB (*.mat);;NumPy (*.npz);;Video (*.mp4)"


def _row(*parts: widgets.QWidget) -> widgets.QHBoxLayout:
    row = widgets.QHBoxLayout()
    for part in parts:
        row.addWidget(part)
    return row


def _button(label: str, action: Callable[[], object]) -> widgets.QPushButton:
    button = widgets.QPushButton(label)
    button.clicked.connect(lambda: action())
    return button


def _snapshot_layer(arguments: list[str]) -> Any:
    """For a thread: the readers take a second to import, and some formats are read whole."""
    from sci_jax.cli.arguments import open_capture
    from sci_jax.cli.parser import build_parser
    from sci_jax.options import with_settled
    from sci_jax.units import Units
    from sci_jax.viewer.layers import snapshot_layer

    capture, given = open_capture(build_parser().parse_args(arguments))
    options = with_settled(given, capture.options)
    units = Units(options["frame_interval"], options["snapshot_interval"], options["pixel_size"])
    return snapshot_layer(capture.snapshots, units.completed(len(capture.mask)))


class Panel(widgets.QWidget):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.scratch = tempfile.TemporaryDirectory(prefix="sci-jax-")
        self.opened: list[str] = []  # the arguments that name the capture and its options
        self.process: QProcess | None = None
        self.solver: QProcess | None = None  # the same, while it is one that answers requests
        self.own_layers: dict[str, Any] = {}

        self.capture_file = widgets.QLineEdit()
        self.mask_file = widgets.QLineEdit(placeholderText="if the capture does not hold it")
        self.flags = widgets.QLineEdit(placeholderText="as in --dark dark.tif --bayer rggb")
        self.snapshot = widgets.QSpinBox()
        self.region = [widgets.QSpinBox(prefix=f"{name} ") for name in "xywh"]
        self.open_button = _button("Open and calibrate", self.open_capture)
        self.rectangle_button = _button("Take the selected rectangle", self.take_rectangle)
        self.run_button = _button("Reconstruct", self.reconstruct)
        self.save_button = _button("Save the whole…", self._ask_where_to_save)
        self.cancel_button = _button("Cancel", self.cancel)
        self.bar = widgets.QProgressBar(textVisible=False)
        self.log = widgets.QPlainTextEdit(readOnly=True)

        form = widgets.QFormLayout(self)
        form.addRow("Capture", _row(self.capture_file, _button("…", lambda: self._browse(self.capture_file))))
        form.addRow("Mask", _row(self.mask_file, _button("…", lambda: self._browse(self.mask_file))))
        form.addRow("Options", self.flags)
        form.addRow(self.open_button)
        form.addRow("Snapshot", self.snapshot)
        form.addRow("Region", _row(*self.region[:2]))
        form.addRow("", _row(*self.region[2:]))
        form.addRow("", self.rectangle_button)
        form.addRow(_row(self.run_button, self.save_button, self.cancel_button))
        form.addRow(self.bar)
        form.addRow(self.log)
        self.size_of_frames: list[int] = []  # empty until the capture is calibrated
        self._set_busy(False)
        self.destroyed.connect(lambda: self._stop())

    def _browse(self, field: widgets.QLineEdit) -> None:
        field.setText(widgets.QFileDialog.getOpenFileName(self)[0] or field.text())

    def _set_busy(self, is_busy: bool) -> None:
        self.is_busy = is_busy
        self.bar.setRange(0, 0 if is_busy else 1)
        self.open_button.setEnabled(not is_busy)
        self.cancel_button.setEnabled(is_busy)
        for button in (self.run_button, self.save_button, self.rectangle_button):
            button.setEnabled(not is_busy and bool(self.size_of_frames))

    def _stop(self) -> None:
        if process := self.process:
            process.blockSignals(True)
            process.kill()
            process.waitForFinished(1000)
            process.deleteLater()
        self.process = self.solver = None

    def _start(self, module: str, output: str) -> QProcess:
        self._stop()
        self.process = process = QProcess(self)
        process.readyReadStandardError.connect(lambda: self._note(process.readAllStandardError().data()))
        process.readyReadStandardOutput.connect(self._read_lines)
        process.finished.connect(self._finished)
        process.start(sys.executable, ["-P", "-X", "utf8", "-m", module, *self.opened, f"--output={output}"])
        self._set_busy(True)
        return process

    def _note(self, text: Any) -> None:
        self.log.appendPlainText(bytes(text).decode(errors="replace").strip())

    def _finished(self, status: int, *_: object) -> None:
        if status:
            self.log.appendPlainText(f"ended with status {status}")
        self._stop()
        self._set_busy(False)

    def _read_lines(self) -> None:
        while self.process and self.process.canReadLine():
            line = bytes(self.process.readLine().data())
            if not line.startswith(b'{"event"'):
                self._note(line)
            elif (message := json.loads(line))["event"] == "calibrated":
                self._calibrated(message)
            else:
                self._solved(message)

    def _remove(self, *names: str) -> None:
        """This panel's layers of those names, unless the user has removed them."""
        for name in names:
            if (layer := self.own_layers.get(name)) in list(self.viewer.layers):
                self.viewer.layers.remove(layer)

    def _show(self, data: Any, settings: dict[str, Any]) -> None:
        self._remove(settings["name"])
        self.own_layers[settings["name"]] = self.viewer.add_image(data, **settings)

    def open_capture(self) -> None:
        mask = [f"--mask={self.mask_file.text()}"] if self.mask_file.text() else []
        self.opened = ["reconstruct", self.capture_file.text(), *mask, *QProcess.splitCommand(self.flags.text())]
        self.size_of_frames = []
        self.log.clear()
        self._remove(*self.own_layers)
        self.solver = self._start("sci_jax.viewer.solver", self.scratch.name)

    def _calibrated(self, found: dict[str, Any]) -> None:
        if self.size_of_frames:  # again, after a cancelled run
            return
        self.size_of_frames = height, width = found["size"]
        self.log.appendPlainText("\n".join(found["summary"]))
        self.snapshot.setMaximum(found["snapshots"] - 1)
        for start, length, side in zip(self.region[:2], self.region[2:], (width, height), strict=True):
            start.setMaximum(side - 1)
            length.setRange(1, side)
            length.setValue(min(side, FIRST_REGION_SIDE))
            start.setValue((side - length.value()) // 2)
        self.reading = create_worker(_snapshot_layer, [*self.opened, "--output="])
        self.reading.returned.connect(self._show_snapshots)
        self.reading.finished.connect(lambda: self._set_busy(False))
        self.reading.start()

    def _show_snapshots(self, layer: Any) -> None:
        self._show(*layer[:2])
        self.viewer.scale_bar.visible = True

    def take_rectangle(self) -> None:
        shapes = self.viewer.layers.selection.active
        if not isinstance(shapes, napari.layers.Shapes) or not shapes.data:
            self.log.appendPlainText("add a shapes layer, and draw a rectangle on it")
            return
        drawn = shapes.data[max(shapes.selected_data, default=-1)]
        points = np.array([shapes.data_to_world(point)[-2:] for point in drawn])
        pixels = points / self.own_layers["snapshots"].scale[-2:] + 0.5  # napari counts from a pixel's middle
        corner, end = np.clip([pixels.min(0), pixels.max(0)], 0, self.size_of_frames).round().astype(int)
        for box, value in zip(self.region, [*corner[::-1], *(end - corner)[::-1]], strict=True):
            box.setValue(int(value))

    def reconstruct(self) -> None:
        x, y, width, height = (box.value() for box in self.region)
        region = x, y, min(width, self.size_of_frames[1] - x), min(height, self.size_of_frames[0] - y)
        self.solver = self.solver or self._start("sci_jax.viewer.solver", self.scratch.name)
        self.solver.write(json.dumps({"snapshot": self.snapshot.value(), "region": region}).encode() + b"\n")
        self._remove("frames", "uncertainty")  # they would hide the quick look at another part
        self._set_busy(True)

    def _solved(self, answer: dict[str, Any]) -> None:
        record = answer["record"]
        where = result_placement(record)
        with np.load(answer["file"]) as arrays:
            for name, values in arrays.items():
                is_map = name == "uncertainty"
                limits = 0, float(values.max()) if is_map else record["white"]
                style = UNCERTAINTY_STYLE if is_map and not record["colour"] else {"visible": not is_map}
                self._show(values, {"name": name, "rgb": record["colour"], "contrast_limits": limits, **where, **style})
        Path(answer["file"]).unlink()
        self.viewer.dims.set_point(self.viewer.dims.ndim - 3, where["translate"][0])
        self._set_busy(not answer["is_last"])

    def _ask_where_to_save(self) -> None:
        if output := widgets.QFileDialog.getSaveFileName(self, "Save the whole", "video.ome.zarr", SAVED_FORMATS)[0]:
            self.save(output)

    def save(self, output: str) -> None:
        """Every snapshot at full size. After a cancel, saving under the same name goes on from there."""
        self.log.appendPlainText(f"saving {output}")
        self._start("sci_jax", output)

    def cancel(self) -> None:
        self._stop()
        self.log.appendPlainText("cancelled")
        self._set_busy(False)
