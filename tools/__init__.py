"""Programs for those who work on icelift. They are not installed."""
