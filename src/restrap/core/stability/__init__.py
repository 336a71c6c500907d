"""The arithmetic of PCS stability: null data, and summaries of many perturbed fits."""
