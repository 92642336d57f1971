"""RDDL to register programs: ground, lower to bit operations, assemble, run."""
