"""Ways to cut rows into training and test sets. A split yields rows and nothing else."""
