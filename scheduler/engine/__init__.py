"""The state machine: cluster events and the time go in, commands and reports come out."""
