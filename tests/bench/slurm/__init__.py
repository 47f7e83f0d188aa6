"""The real Slurm as a peer, on a fast clock."""
