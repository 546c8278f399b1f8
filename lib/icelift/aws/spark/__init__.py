"""The Spark engine: a request of the managed service, carried out by our own pipeline."""
