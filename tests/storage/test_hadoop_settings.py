import pytest

from icelift.core.errors import UsageError
from icelift.storage import Stores
from icelift.storage.hadoop_settings import hadoop_settings

KEYS = {"s3.access-key-id": "id", "s3.secret-access-key": "secret"}
ROLE = {"client.role-arn": "arn:role", "client.sts-endpoint": "https://sts.test:444"}
S3A = "org.apache.hadoop.fs.s3a"


def of_bucket(properties, version="3.4.2", **environ):
    settings = hadoop_settings(Stores.of(properties), ["s3a://b/t", "/local", "hdfs://n/t"], version, environ)
    return {key.removeprefix("fs.s3a.bucket.b."): value for key, value in settings.items()}


def test_a_platform_keeps_its_own_settings():
    assert of_bucket({}, AWS_REGION="eu-west-1", AWS_ACCESS_KEY_ID="id", AWS_PROFILE="unused") == {}
    assert of_bucket({}, AWS_ENDPOINT_URL="http://e", AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="true") == {}


def test_an_endpoint_from_the_environment_leaves_the_provider_alone():
    assert of_bucket({}, AWS_ENDPOINT_URL="https://all", AWS_ENDPOINT_URL_S3="http://s3:9", AWS_REGION="eu-west-1") == {
        "endpoint": "http://s3:9",
        "endpoint.region": "eu-west-1",
        "path.style.access": "true",
        "connection.ssl.enabled": "false",
    }


def test_properties_win_over_the_environment():
    properties = {"s3.endpoint": "https://own", "s3.region": "r", "s3.force-virtual-addressing": "true"}
    settings = of_bucket(properties, AWS_ENDPOINT_URL="http://all", AWS_REGION="other")
    assert list(settings.values()) == ["https://own", "r", "false", "true"]


@pytest.mark.parametrize(
    ("properties", "provider"),
    [(KEYS, "Simple"), ({**KEYS, "s3.session-token": "t"}, "Temporary"), ({"s3.anonymous": "true"}, "Anonymous")],
)
def test_credentials_choose_their_provider(properties, provider):
    settings = of_bucket(properties)
    assert settings["aws.credentials.provider"] == f"{S3A}.{provider}AWSCredentialsProvider"
    assert settings.get("secret.key") == properties.get("s3.secret-access-key")
    assert settings.get("session.token") == properties.get("s3.session-token")


@pytest.mark.parametrize(
    ("version", "sdk", "sts"),
    [("3.3.4", "com.amazonaws.", "https://sts.test:444"), ("3.4.1-amzn-2", "software.amazon.", "sts.test:444")],
)
def test_a_role_starts_from_the_keys_or_the_chain_of_that_sdk(version, sdk, sts):
    settings = of_bucket(ROLE, version)
    assert settings["aws.credentials.provider"] == f"{S3A}.auth.AssumedRoleCredentialProvider"
    assert (settings["assumed.role.arn"], settings["assumed.role.sts.endpoint"]) == ("arn:role", sts)
    assert settings["assumed.role.credentials.provider"].startswith(sdk)
    assert "Simple" in of_bucket(ROLE | KEYS, version)["assumed.role.credentials.provider"]


def test_a_profile_gives_its_keys_region_and_endpoint(tmp_path, monkeypatch):
    lines = ["aws_access_key_id = id", "aws_secret_access_key = secret", "region = r1", "endpoint_url = http://e"]
    (tmp_path / "config").write_text("\n".join(["[profile lake]", *lines]))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    expected = of_bucket({**KEYS, "s3.region": "r1", "s3.endpoint": "http://e"})
    assert of_bucket({"client.profile-name": "lake"}) == of_bucket({}, AWS_PROFILE="lake") == expected


def test_a_proxy_and_timeouts():
    assert of_bucket({"s3.proxy-uri": "http://me:p%40ss@proxy", "s3.request-timeout": "1.5"}) == {
        "connection.timeout": "1500",
        "proxy.host": "proxy",
        "proxy.port": "80",
        "proxy.ssl.enabled": "false",
        "proxy.username": "me",
        "proxy.password": "p@ss",
    }


def test_the_first_location_of_a_bucket_gives_its_identity_and_any_its_encryption():
    target = {**KEYS, "s3.access-key-id": "vended", "s3.sse-kms-key-id": "alias/k"}
    stores = Stores.of(KEYS).scoped("s3://b/target", target).scoped("s3://c", target)
    settings = hadoop_settings(stores, ["s3://b/source", "s3://b/target", "s3://c/t"], "3.3.4", {})
    assert [settings[f"fs.s3a.bucket.{bucket}.access.key"] for bucket in "bc"] == ["id", "vended"]
    assert [settings[f"fs.s3a.bucket.b.encryption.{key}"] for key in ("algorithm", "key")] == ["SSE-KMS", "alias/k"]


def test_encryption_that_hadoop_lacks_is_not_dropped():
    with pytest.raises(UsageError, match="aws:kms:dsse"):
        of_bucket({"s3.server-side-encryption": "aws:kms:dsse"}, "3.3.4")
