"""What every layer shares: input errors, atomic files, array types and kernels."""
