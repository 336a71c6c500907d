"""Times every kind, scheme, aggregate, split and model on untidy tables of three sizes."""
