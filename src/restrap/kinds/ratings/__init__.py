"""Rates models from votes or games between pairs of them."""
