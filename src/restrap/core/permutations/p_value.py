"""The p-value of a test by random rearrangements."""


def monte_carlo_p_value(hits: int, draws: int) -> float:
    """The observed table counts as one more draw, so p is never 0 (Phipson and Smyth, 2010).

    >>> monte_carlo_p_value(0, 99)
    0.01
    """
    return (hits + 1) / (draws + 1)
