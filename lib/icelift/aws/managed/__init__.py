"""The managed engine: S3 Tables does the migration, and icelift drives and checks it."""
