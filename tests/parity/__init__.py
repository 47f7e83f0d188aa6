"""The differential test: tenure must decide as the real kube-scheduler does. See README.md."""
