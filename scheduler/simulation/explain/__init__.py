"""`tenure explain`: when a pod will start, and what stands in its way."""
