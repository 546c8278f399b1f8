# Apache Polaris. Vended credentials cover the table's own location alone, so every file is rewritten.
state: s3://example-lake/icelift-state
catalog:
  polaris:
    uri: https://polaris.example.com/api/catalog
    warehouse: analytics # the catalog's name in Polaris
    credential: ${POLARIS_CLIENT_ID}:${POLARIS_CLIENT_SECRET}
    oauth2-server-uri: https://polaris.example.com/api/catalog/v1/oauth/tokens
    scope: PRINCIPAL_ROLE:ALL
    header.X-Iceberg-Access-Delegation: vended-credentials
