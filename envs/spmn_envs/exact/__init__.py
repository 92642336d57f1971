"""Exact transition probabilities over the reachable states, and value iteration on them."""
