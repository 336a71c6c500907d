"""Permutation tests of any formula."""
