"""Scores on fixed crops of the held-out clips."""

from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict

from sci_jax import physics
from sci_jax.data.corpus import Corpus
from sci_jax.data.sampler import CropSampler, mask_crop
from sci_jax.evaluation import metrics
from sci_jax.models import Model, Weights


class Validation:
    """The same crops, masks and noise whatever the run's seed: the camera's own mask, or clean random ones."""

    def __init__(self, config: ConfigDict, corpus: Corpus, masks: np.ndarray | None) -> None:
        side, rng = config.validation.crop, np.random.default_rng(0)
        frames = config.data.frames[0] if masks is None else masks.shape[1]
        sampler = CropSampler(corpus.held_out, side, frames, "held-out clip")
        self.noise = np.full(1, 0 if masks is None else config.camera.noise, np.float32)
        self.examples = []
        for index in range(config.validation.crops):
            truth = sampler.draw(rng, index % len(sampler.clips)) / np.float32(255)
            mask = physics.random_mask(truth.shape, seed=index) if masks is None else mask_crop(masks, side, rng)
            self.examples.append((truth, physics.simulate(truth, mask, noise=self.noise[0], seed=index), mask))
        self._programs: dict[str, Callable[..., tuple]] = {}

    def __call__(self, model: Model, weights: Weights, method: str = "") -> tuple[dict[str, float], np.ndarray]:
        """Mean scores, and a picture whose rows are truth and result."""
        rolled = model.clone(runtime=model.runtime.tuned(dtype=model.runtime.dtype, unroll=False))
        run = self._programs.setdefault(repr(rolled), jax.jit(lambda *given: rolled.run(*given)[:2], static_argnums=4))
        weights, rows, pairs = jax.device_put(weights, jax.local_devices()[0]), [], []
        for truth, y, mask in self.examples:
            frames, log_variance = jax.device_get(run(weights, y[None], mask[None], self.noise, method))
            rows.append({"psnr": metrics.psnr(truth, frames[0])})
            if log_variance is not None:
                rows[-1]["coverage"] = metrics.coverage(truth, frames[0], np.exp(log_variance[0] / 2))
            pairs.append(np.vstack([truth[len(truth) // 2], frames[0, len(truth) // 2]]))
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}, np.hstack(pairs[:8])
