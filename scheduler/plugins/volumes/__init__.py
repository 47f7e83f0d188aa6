"""The four plugins that judge a pod's volumes."""
