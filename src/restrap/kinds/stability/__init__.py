"""PCS stability: which conclusions survive other reasonable choices."""
