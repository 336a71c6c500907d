"""Orthogonal directions of greatest spread, and a composite score."""
