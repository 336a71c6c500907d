"""Turns replicates into intervals and p-values."""
