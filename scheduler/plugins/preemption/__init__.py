"""Evicts pods for those that outrank them."""
