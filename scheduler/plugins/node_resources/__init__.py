"""Plugins that weigh requests against allocatable resources."""
