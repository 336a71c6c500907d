"""Ranks models by their scores on the same items."""
