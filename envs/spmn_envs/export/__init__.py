"""A learned problem as readable RDDL."""
