"""Model in, plan out. Planners know nothing of RDDL or of templates."""
