"""boto3 clients for the test servers, whatever the AWS settings of the machine."""

import boto3
from botocore.config import Config

KEY = "testing"
REGION = "us-east-1"


def client(service, endpoint, key=KEY, region=REGION):
    return boto3.client(
        service,
        endpoint_url=endpoint,
        region_name=region,
        aws_access_key_id=key,
        aws_secret_access_key=key,
        config=Config(retries={"total_max_attempts": 1}, s3={"addressing_style": "path"}),
    )


def s3_properties(endpoint, key=KEY):
    return {"s3.endpoint": endpoint, "s3.region": REGION, "s3.access-key-id": key, "s3.secret-access-key": key}


def upload(s3, folder, bucket, prefix):
    for path in folder.rglob("*"):
        if path.is_file():
            s3.put_object(Bucket=bucket, Key=f"{prefix}/{path.relative_to(folder)}", Body=path.read_bytes())
