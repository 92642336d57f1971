"""What users hold: networks of either kind, and planned policies. Loading and updating them."""
