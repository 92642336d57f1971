"""What every layer shares: input errors, atomic files, array types, kernels and lazy exports."""
