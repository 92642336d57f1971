"""Recurrent SPMNs: a template, and the plan that is made on it."""
