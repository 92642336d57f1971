"""Models and plans as policies and agents, and playing them in any environment."""
