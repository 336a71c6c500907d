"""How results read: the pieces that every kind's `report.py` is made from."""
