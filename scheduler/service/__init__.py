"""The live scheduler: the engine, joined to an API server and a real clock."""
