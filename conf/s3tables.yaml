# Amazon S3 Tables. Every file is rewritten into the table bucket, and the state lives in an ordinary one.
state: s3://example-lake/icelift-state
catalog:
  s3tables:
    uri: https://s3tables.eu-west-1.amazonaws.com/iceberg
    warehouse: arn:aws:s3tables:eu-west-1:123456789012:bucket/analytics
    client.region: eu-west-1
