"""Bootstrap confidence intervals."""

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLE_COUNT = 2000
_RESAMPLES_PER_BATCH = 100  # bounds the memory use


def bootstrap_mean_interval(samples: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean of ``samples``, and the bounds of its 95% percentile bootstrap interval.

    Args:
        samples: Shape (n, ...). With n = 1, both bounds equal the mean.

    Returns:
        The mean, the lower bound and the upper bound, each of shape (...).
    """
    from scipy.stats import bootstrap  # slow to import

    values = np.asarray(samples, dtype=float)
    mean = values.mean(axis=0)
    if len(values) < 2:
        return mean, mean, mean
    low, high = bootstrap(
        (values,),
        np.mean,
        method="percentile",
        n_resamples=_RESAMPLE_COUNT,
        batch=_RESAMPLES_PER_BATCH,
        random_state=0,
    ).confidence_interval
    return mean, low, high
