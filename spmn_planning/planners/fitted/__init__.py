"""Fitted value iteration on afterstates, for problems whose states are too many to list."""
