"""Ranks and groups rows along the direction that best parts their clusters."""
