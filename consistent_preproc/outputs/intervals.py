"""How far a share that was counted on some cases may lie from the true one. Every interval is at 95%."""

from __future__ import annotations

import math
from dataclasses import dataclass

_Z = 1.959963984540054


@dataclass(frozen=True)
class Share:
    """`count` of `total`, with the interval of the share."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int, images: int | None = None) -> Share | None:
        """Wilson's interval, which holds up for few images and for shares near 0 and 1.

        The pixels or boxes of one image are not independent, so they narrow it no more than their `images` do.
        """
        if not total:
            return None
        trials = min(total, images or total)
        hits = min(count, total) * trials / total
        center, reach = hits + _Z**2 / 2, _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
        low, high = ((center + side * reach) / (trials + _Z**2) for side in (-1, 1))
        return cls(count, total, max(low, 0.0) if count else 0.0, min(high, 1.0))

    @classmethod
    def of_change(cls, gained: int, lost: int, total: int) -> Share | None:
        """Agresti and Min's interval for two accuracies on the same images, of which only those that differ count."""
        if not total:
            return None
        center = (gained - lost) / (total + 2)
        reach = _Z * math.sqrt(gained + lost + 1 - (gained - lost) * center) / (total + 2)
        return cls(gained - lost, total, max(center - reach, -1.0), min(center + reach, 1.0))


def cases_to_bound(share: float) -> int:
    """So many cases without a single change bring the interval's upper end down to this share."""
    return math.ceil(_Z**2 * (1 - share) / share) if 0 < share < 1 else 0
