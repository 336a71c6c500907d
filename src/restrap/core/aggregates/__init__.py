"""The statistics that formulas can name, each defined once, in terms of sums over rows."""
