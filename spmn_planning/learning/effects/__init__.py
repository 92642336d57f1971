"""What each choice is worth for each case, where a log has measurements and is not randomised."""
