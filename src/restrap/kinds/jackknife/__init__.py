"""Jackknife bias, standard errors and influence for any formula."""
