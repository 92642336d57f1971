"""Sub-networks that hold no decision (Algorithm 3), grown many at a time."""
