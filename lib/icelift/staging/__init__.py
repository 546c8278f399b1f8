"""The stage step: data files, manifests and a candidate that no catalog sees."""
