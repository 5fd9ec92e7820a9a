"""Summing up the times of a point, and comparing those of two."""

import math
import statistics
from typing import NamedTuple

from .types import Summary

CONFIDENCE = "99%"
# Student's t for a two-sided 99% interval, by degrees of freedom. Rounding those down only widens the interval.
_T = {2: 9.93, 3: 5.85, 4: 4.61, 5: 4.04, 6: 3.71, 8: 3.36, 10: 3.17, 14: 2.98, 20: 2.85, 40: 2.71}
_OUTLIER_DEVIATIONS = 10
_OUTLIER_SHARE = 0.1


class Ratio(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


def summary(times: list[float]) -> Summary:
    if not times:
        return Summary(median_s=None, mean_s=None, min_s=None, max_s=None, total_s=None, stddev_s=None)
    return Summary(
        median_s=round(statistics.median(times), 6),
        mean_s=round(statistics.fmean(times), 6),
        min_s=round(min(times), 6),
        max_s=round(max(times), 6),
        total_s=round(sum(times), 6),
        stddev_s=round(statistics.stdev(times), 6) if times[1:] else None,
    )


def ratio(times: list[float], base: list[float]) -> Ratio:
    """The ratio of the means, with a t interval for its logarithm. A single run has no spread to give one."""
    value = statistics.fmean(times) / statistics.fmean(base)
    if not times[1:] or not base[1:]:
        return Ratio(value)
    shares = [
        (statistics.variance(each) / statistics.fmean(each) ** 2 / len(each), len(each)) for each in (times, base)
    ]
    variance = sum(share for share, _ in shares)
    # Welch's degrees of freedom, since one implementation may be far steadier than the other.
    freedom = max(2, round(variance**2 / (sum(share**2 / (count - 1) for share, count in shares) or 1), 6))
    t = min(value for degrees, value in _T.items() if degrees <= freedom)
    factor = math.exp(t * math.sqrt(variance))
    return Ratio(value, value / factor, value * factor)


def outliers(times: list[float]) -> list[float]:
    """The times that lie far from the median, both for the spread of the others and for the median itself."""
    if len(times) < 5:
        return []
    median = statistics.median(times)
    deviation = statistics.median(abs(each - median) for each in times)
    return [
        each for each in times if abs(each - median) > max(_OUTLIER_DEVIATIONS * deviation, _OUTLIER_SHARE * median)
    ]
