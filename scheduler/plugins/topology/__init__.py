"""Keeps a gang's members close together: in one rack, or in as few as can be."""
