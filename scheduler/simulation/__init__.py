"""The engine on a virtual clock, with manifests in the place of a cluster."""
