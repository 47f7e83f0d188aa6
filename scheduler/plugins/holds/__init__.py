"""Reserves room for a waiting unit and, where it can, promises it a start."""
