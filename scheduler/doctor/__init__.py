"""Looks a cluster over, and says how to mend what it finds. It changes nothing."""
