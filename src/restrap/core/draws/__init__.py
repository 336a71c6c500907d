"""Resampling schemes. A scheme only draws: it yields one line of row weights per replicate."""
