"""Policies, trajectories and evaluation, in this process or on Ray."""
