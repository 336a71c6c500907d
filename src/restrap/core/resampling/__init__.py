"""Joins schemes to reducers: replicates of the bootstrap, the jackknife and permutations."""
