"""A batch cluster under a deep queue: `batch` on a server, and `depth` and `holders` offline."""
