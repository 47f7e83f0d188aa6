apiVersion: v2
name: tenure
description: A Kubernetes secondary scheduler that promises run time to batch and GPU work
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
