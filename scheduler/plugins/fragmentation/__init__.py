"""Packs GPUs, and whatever else is an extended resource or a device from a claim."""
