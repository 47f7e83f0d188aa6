"""Puts manifests into a simulation, and says what it leaves open."""
