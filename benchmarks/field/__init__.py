"""The field trial: every kind's default spec, on real tables that nobody chose."""
