"""Finds the directions that best part known classes."""
