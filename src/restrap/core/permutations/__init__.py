"""Rearranges a column against the rest of its table."""
