"""Models a number as a sum of smooth functions of projections."""
