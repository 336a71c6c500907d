"""Ranks and groups rows along the direction in which they cluster most."""
