"""Allocates devices to the ResourceClaims of a pod."""
