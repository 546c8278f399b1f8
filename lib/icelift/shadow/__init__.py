"""A shadow migration: both copies are written for weeks, and readers move when the evidence allows."""
