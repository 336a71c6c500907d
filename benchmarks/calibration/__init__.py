"""Seeded simulations of how often intervals cover, and tests reject a true null."""
