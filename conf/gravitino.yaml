# Apache Gravitino's Iceberg REST service.
state: s3://example-lake/icelift-state
catalog:
  gravitino:
    uri: https://gravitino.example.com:9433/iceberg
    warehouse: analytics # the catalog's name in Gravitino; leave it out for the default one
    token: ${GRAVITINO_TOKEN}
