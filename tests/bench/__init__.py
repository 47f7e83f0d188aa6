"""Measures tenure against the real kube-scheduler, on a real control plane."""
