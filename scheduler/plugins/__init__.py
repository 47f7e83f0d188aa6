"""The built-in plugins, named as kube-scheduler names them."""
