"""Acting on a network: policies for batches of rollouts, and agents for environments."""
