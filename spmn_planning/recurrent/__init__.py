"""Recurrent SPMNs: one template for every step, and planning on it."""
