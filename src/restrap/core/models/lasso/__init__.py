"""The one solver for absolute penalties: the lasso, the elastic net and L1 logistic regression."""
