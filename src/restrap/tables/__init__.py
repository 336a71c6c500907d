"""Reading tables, and describing them."""
