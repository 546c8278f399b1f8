"""Least-privilege IAM policies. Nothing here calls IAM."""
