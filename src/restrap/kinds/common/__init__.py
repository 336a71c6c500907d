"""What every kind shares: the shape of specs, of results and of the work."""
