"""Run: under a pipeline's lock, makes its tables what its deliveries say."""
