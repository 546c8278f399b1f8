# Any Iceberg REST catalog. icelift reaches the files with its own credentials.
state: s3://example-lake/icelift-state
catalog:
  rest:
    uri: https://catalog.example.com
    warehouse: analytics
    token: ${CATALOG_TOKEN}
    # ssl:
    #   cabundle: /etc/ssl/certs/company.pem
