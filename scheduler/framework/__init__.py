"""What a plugin is, and how a profile of plugins decides about one pod."""
