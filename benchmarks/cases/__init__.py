"""One module per family of methods. Each lists its cases in `CASES`."""
