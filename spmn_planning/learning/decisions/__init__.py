"""The part of a network that leads to decisions: what each one looks at, and what it is worth."""
