"""Ranks actions under uncertainty."""
