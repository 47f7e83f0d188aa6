"""Reserves room for a pod that only tolerations keep waiting, and promises it a start."""
