"""The Spark session, and the few ways in which the pipeline uses it."""
