"""Groups of pods that start together, and an adapter for each API that describes them."""
