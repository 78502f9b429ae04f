"""What calibration found, as the record and the commands state it."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What was used, given or estimated: y = dark + gain · Σ_t mask_t · x_t + noise, in the files' own units."""

    gain: float
    noise: float
    dark: float  # the mean, if it is a frame
    saturation: float | None
    bad_pixels: int  # dead or hot, and so taken out of the mask
    sweep: str
    bayer: str | None
    mask_check: str
    noise_growth: float = 0.0  # the share of the signal that a refiner adds to the noise, in quadrature
    unknown_pixels: int = 0  # in areas that no frame exposes
    outliers: int = 0  # pixels that look dead or hot but could be the scene's, and so are kept
    frame_gains: tuple[float, ...] | None = None  # each multiplies its frame of the mask
    uneven_frames: bool = False  # seen, and left alone

    def __str__(self) -> str:
        found = {
            f"gain {self.gain:.4g}, noise {self.noise:.3g}": True,
            f"noise growth {self.noise_growth:.1%}": self.noise_growth,
            f"dark {self.dark:.4g}": self.dark,
            f"saturation at {self.saturation}": self.saturation,
            f"{self.bad_pixels} bad pixel(s)": self.bad_pixels,
            f"{self.outliers} outlying pixel(s) kept (--bad-pixels outliers drops them)": self.outliers,
            f"{self.unknown_pixels} unknown pixel(s) outside the mask": self.unknown_pixels,
            f"sweep {self.sweep}": self.sweep != "forward",
            f"frame gains {','.join(f'{gain:.2f}' for gain in self.frame_gains or ())}": self.frame_gains,
            "frames of unequal brightness kept (--frame-gains auto evens them out)": self.uneven_frames,
        }
        return ", ".join(text for text, present in found.items() if present)
