"""What networks of either kind have in common: their protocol, loading and updating."""
