"""Numbers as they go into JSON."""

import math


def rounded(value: float, digits: int) -> float | None:
    """JSON has no NaN or infinity, so those become None."""
    return round(float(value), digits) if math.isfinite(value) else None
