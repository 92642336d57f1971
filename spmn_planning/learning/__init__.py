"""Learning networks from tables: one grower, its limits, and the anytime loop around it."""
