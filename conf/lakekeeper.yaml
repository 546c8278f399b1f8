# Lakekeeper, with OAuth2 from an identity provider.
state: s3://example-lake/icelift-state
catalog:
  lakekeeper:
    uri: https://lakekeeper.example.com/catalog
    warehouse: analytics # the warehouse's name in Lakekeeper
    header.X-Iceberg-Access-Delegation: vended-credentials
    auth:
      type: oauth2
      oauth2:
        client_id: icelift
        client_secret: ${LAKEKEEPER_CLIENT_SECRET}
        token_url: https://login.example.com/realms/data/protocol/openid-connect/token
        scope: lakekeeper
