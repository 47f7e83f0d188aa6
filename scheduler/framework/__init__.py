"""What plugins, the cycle and the engine share: extension points, units, plans and decisions."""
