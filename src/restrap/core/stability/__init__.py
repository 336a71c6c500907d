"""The arithmetic of PCS stability: fits to perturbed data, and summaries of many of them."""
