"""Projection pursuit: the search for directions along which a table is worth looking at."""
