"""What the projection pursuit kinds share."""
