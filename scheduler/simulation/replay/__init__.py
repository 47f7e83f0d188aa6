"""Runs a workload through time."""
