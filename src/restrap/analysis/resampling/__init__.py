"""What the kinds that resample formulas share."""
