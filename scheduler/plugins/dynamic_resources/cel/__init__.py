"""Device selectors: CEL as Kubernetes extends it. `selector` is the way in."""
