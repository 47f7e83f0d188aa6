"""Keeps out of the way of other schedulers, and reports the harm that gets through."""
