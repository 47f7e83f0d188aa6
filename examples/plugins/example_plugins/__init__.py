"""Two plugins for tenure, to copy from."""
