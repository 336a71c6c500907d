"""Scores and compares predictions made elsewhere."""
