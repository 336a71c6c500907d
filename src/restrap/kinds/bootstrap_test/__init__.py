"""Bootstrap tests of distributions and of means."""
