"""S3 Tables' managed migration and its twin on our pipeline, IAM policies, Athena, and Glue's optimizers."""
