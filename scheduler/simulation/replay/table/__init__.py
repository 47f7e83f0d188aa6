"""Reads a table of jobs, and makes their pods."""
