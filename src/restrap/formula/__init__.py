"""The formula language: parsed and compiled, never executed."""
