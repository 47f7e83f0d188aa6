"""One scheduling cycle: what becomes of a unit. `cycle.schedule` is the way in."""
