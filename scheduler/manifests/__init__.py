"""Manifests as people have them, made into objects as an API server would have them."""
