"""Times `restrap.run` beside the fastest other tools. Run `make benchmark`."""
