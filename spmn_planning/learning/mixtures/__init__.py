"""The default learner without decisions: mixtures of junction trees, fitted by EM and averaged."""
