"""Reduces one table under many sets of row weights."""
