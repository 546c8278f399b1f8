# Unity Catalog on Databricks. It manages its tables' storage, so every file is rewritten.
# The schema must allow external data access.
state: s3://example-lake/icelift-state
catalog:
  unity:
    uri: https://workspace.example.com/api/2.1/unity-catalog/iceberg-rest
    warehouse: analytics # the catalog's name in Unity
    token: ${DATABRICKS_TOKEN}
    header.X-Iceberg-Access-Delegation: vended-credentials
    icelift.create-first: true
