"""The SPN language model: the next word, given those before it."""
