"""Updating a network row by row, in one pass and constant memory."""
