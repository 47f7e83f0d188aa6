"""`tenure queue`: the waiting jobs, from what the scheduler has recorded on their pods."""
