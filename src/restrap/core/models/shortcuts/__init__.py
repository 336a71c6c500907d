"""Gets the predictions of many refits from one fit, wherever that is exact."""
