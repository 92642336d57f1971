"""Whole experiments: configs, the run loop, the run folder and the report."""
