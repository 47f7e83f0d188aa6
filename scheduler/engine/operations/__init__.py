"""The writes that carry a decision out, each a small state machine."""
