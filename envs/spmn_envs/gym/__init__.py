"""Gymnasium environments for any RDDL problem."""
