"""Thread scheduling and compiled numeric kernels."""
