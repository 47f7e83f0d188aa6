"""Spreads the pods that a selector matches evenly over topology domains."""
