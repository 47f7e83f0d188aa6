"""Holds room for the first waiting units until other pods have ended by themselves."""
