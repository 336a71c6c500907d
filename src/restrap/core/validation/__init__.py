"""What the scores of folds say: intervals, tests, and corrections for bias."""
