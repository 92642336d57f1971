"""Policies from logs, and what they can be trusted to earn."""
