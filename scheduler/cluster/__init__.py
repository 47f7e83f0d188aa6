"""The cluster as columns, and trials on it that can be undone."""
