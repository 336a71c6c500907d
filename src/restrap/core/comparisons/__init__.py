"""The uncertainty of many models' scores together, and of the differences between them."""
