"""Draws pods to, or keeps them from, the topology domains of other pods."""
