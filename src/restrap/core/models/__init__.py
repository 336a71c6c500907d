"""Fits models on some rows and predicts others. All that is learned from data is learned here."""
