"""Whole commands: the pipeline from end to end, and the state that it keeps."""
