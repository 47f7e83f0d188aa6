"""tenure, a Kubernetes secondary scheduler that promises run time."""
