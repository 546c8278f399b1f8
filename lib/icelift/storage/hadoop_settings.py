"""The S3A settings with which Spark reaches buckets the way that icelift does."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from icelift.core.errors import UsageError
from icelift.core.s3_encryption import S3A_NAMES
from icelift.core.s3_platform import S3A_PAYS
from icelift.storage.aws_settings import AwsSettings, Keys, Role, aws_settings
from icelift.storage.delegation import grantor_in, signer_in
from icelift.storage.renewal import Issuer, keys_from
from icelift.storage.s3_paths import S3Path, is_s3
from icelift.storage.stores import Stores

Version = tuple[int, ...]

_SDK_V2 = (3, 4)
_EXTERNAL_ID = (3, 4, 2)
_STORAGE_CLASS = _REQUESTER_PAYS = (3, 3, 5)
_DEFAULT_REGION = "us-east-1"
_S3A = "org.apache.hadoop.fs.s3a"
_PLUGIN = "icelift.s3a"  # the classes of spark/java/s3a
_AGENT = "icelift-agent"
_V1_CHAIN = "com.amazonaws.auth.DefaultAWSCredentialsProviderChain"
_V2_CHAIN = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"


def hadoop_settings(
    stores: Stores, locations: Iterable[str], hadoop_version: str, environ: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """Hadoop's keys, without `spark.hadoop.`. The values hold credentials.

    S3A has one identity for a bucket, so of several locations in one bucket the first decides. Where a catalog signs
    for one of them, each keeps its own. Keys that lapse are fetched now, and come with the way to renew them.
    """
    version = tuple(map(int, re.findall(r"\d+", hadoop_version)[:3]))
    buckets: dict[str, dict[str, str]] = {}
    on_s3 = list(filter(is_s3, locations))
    signed = {S3Path.of(one).bucket: one for one in on_s3 if signer_in(stores.properties_at(one))}
    for location in on_s3:
        bucket, properties = S3Path.of(location).bucket, stores.properties_at(location)
        if bucket not in buckets:
            buckets[bucket] = _access(stores, signed.get(bucket, location), environ, version)
        if "encryption.algorithm" not in buckets[bucket]:  # whichever location asks for it must get it
            buckets[bucket] |= _encryption(aws_settings(properties, "s3"), version)
        buckets[bucket] = _storage_class(aws_settings(properties, "s3"), version) | buckets[bucket]
        buckets[bucket] |= _payer(aws_settings(properties, "s3"), version)
    return {f"fs.s3a.bucket.{bucket}.{key}": value for bucket, own in buckets.items() for key, value in own.items()}


def _completed(properties: Mapping[str, str], environ: Mapping[str, str]) -> AwsSettings:
    """The settings, with what boto3 would find for itself and S3A would not."""
    settings = aws_settings(properties, "s3")
    settings = replace(settings, endpoint=settings.endpoint or _endpoint_in(environ, "S3"))
    if role := settings.role:
        settings = replace(settings, role=replace(role, sts_endpoint=role.sts_endpoint or _endpoint_in(environ, "STS")))
    has_keys = settings.keys or settings.anonymous or grantor_in(properties) or environ.get("AWS_ACCESS_KEY_ID")
    if profile := settings.profile or (None if has_keys else environ.get("AWS_PROFILE")):
        settings = _with_profile(settings, profile, _region_in(environ))
    return settings


def _with_profile(settings: AwsSettings, profile: str, ambient_region: str | None) -> AwsSettings:
    from icelift.storage.aws import profile_endpoint_and_region

    endpoint, region = profile_endpoint_and_region(profile, "s3")
    region = settings.region or ambient_region or region
    return replace(settings, profile=profile, endpoint=settings.endpoint or endpoint, region=region)


def _endpoint_in(environ: Mapping[str, str], service: str) -> str | None:
    if environ.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() == "true":
        return None
    return environ.get(f"AWS_ENDPOINT_URL_{service}") or environ.get("AWS_ENDPOINT_URL") or None


def _region_in(environ: Mapping[str, str]) -> str | None:
    return environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION") or None


def _can_assume(role: Role, version: Version) -> bool:
    if role.external_id and version < _EXTERNAL_ID:
        return False
    return version < _SDK_V2 or not (role.sts_endpoint or "").startswith("http://")


def _access(stores: Stores, location: str, environ: Mapping[str, str], version: Version) -> dict[str, str]:
    properties = stores.properties_at(location)
    settings, grantor = _completed(properties, environ), grantor_in(properties)
    region = settings.region or _region_in(environ)
    if grantor is None:
        own = _identity(settings, region or _DEFAULT_REGION, version)
    elif grantor.lease:
        keys_from(grantor).offer(grantor.lease)
        own = _renewed(grantor, version)
    else:
        own = _signed(stores, S3Path.of(location).bucket, region or _DEFAULT_REGION, version)
    own |= _connection(settings)
    if settings.endpoint:
        own |= {
            "endpoint": settings.endpoint,
            "endpoint.region": region or _DEFAULT_REGION,
            "path.style.access": _flag(not settings.virtual_addressing),
            "connection.ssl.enabled": _flag(not settings.endpoint.startswith("http://")),
        }
    elif region and (own or settings.region):  # EMR and Glue always name a region, and need nothing from us
        own["endpoint.region"] = region
    return own


def _identity(settings: AwsSettings, region: str, version: Version) -> dict[str, str]:
    if settings.anonymous:
        return {"aws.credentials.provider": f"{_S3A}.AnonymousAWSCredentialsProvider"}
    keys = settings.keys or _of_profile(settings)
    lasting = keys if isinstance(keys, Keys) else None
    if settings.role and (keys is not lasting or not _can_assume(settings.role, version)):
        from icelift.storage.aws import RoleKeys

        return _renewed(RoleKeys(settings.role, replace(settings, role=None)), version)
    if keys and not isinstance(keys, Keys):
        return _renewed(keys, version)
    own = _keys(lasting) if lasting else {}
    if role := settings.role:
        chain = _V1_CHAIN if version < _SDK_V2 else _V2_CHAIN
        own |= {
            "assumed.role.credentials.provider": own.get("aws.credentials.provider", chain),
            "aws.credentials.provider": f"{_S3A}.auth.AssumedRoleCredentialProvider",
            "assumed.role.arn": role.arn,
            "assumed.role.session.name": role.session_name,
        }
        if role.external_id:
            own["assumed.role.external.id"] = role.external_id
        if role.sts_endpoint:  # with the v2 SDK, S3A takes a host and always speaks HTTPS
            endpoint = role.sts_endpoint if version < _SDK_V2 else urlsplit(role.sts_endpoint).netloc
            own |= {"assumed.role.sts.endpoint": endpoint, "assumed.role.sts.endpoint.region": region}
    return own


def _of_profile(settings: AwsSettings) -> Keys | Issuer | None:
    """Its keys if they last, and otherwise what renews them."""
    if settings.profile is None:
        return None
    from icelift.storage.aws import current_lease
    from icelift.storage.aws_profiles import ProfileKeys

    if not (profile := ProfileKeys(settings.profile, settings.region)).are_declared():
        return None
    lease = current_lease(profile)
    return profile if lease.keys.session_token or lease.expires_at else lease.keys


def _renewed(issuer: Issuer, version: Version) -> dict[str, str]:
    from icelift.storage.aws import current_lease
    from icelift.storage.s3a_agent import secret_for

    own = _for_agent(secret_for(issuer, current_lease(issuer)), version)
    return own | ({"aws.credentials.provider": f"{_PLUGIN}.KeyProvider"} if version < _SDK_V2 else {})


def _signed(stores: Stores, bucket: str, region: str, version: Version) -> dict[str, str]:
    from icelift.storage.s3a_agent import BucketSigner, secret_for

    needed = replace(stores, scopes=())  # no more than it takes, since other settings mean other clients
    for folder, pairs in stores.scopes:
        is_here = is_s3(folder) and S3Path.of(folder).bucket in ("", bucket)
        if is_here and needed.properties_at(folder) != stores.properties_at(folder):
            needed = needed.scoped(folder, dict(pairs))
    own = _for_agent(secret_for(BucketSigner(bucket, region, needed)), version)
    if version < _SDK_V2:
        own |= {"custom.signers": f"icelift:{_PLUGIN}.Signer", "s3.signing-algorithm": "icelift"}
    # S3A would otherwise list before each write, and delete the markers of folders above the table after it.
    return own | {"create.performance": "true", "directory.marker.retention": "keep"}


def _for_agent(secret: str, version: Version) -> dict[str, str]:
    signer = {"http.signer.enabled": "true", "http.signer.class": f"{_PLUGIN}.Signer"} if version >= _SDK_V2 else {}
    return _keys(Keys(_AGENT, secret, None)) | signer


def _keys(keys: Keys) -> dict[str, str]:
    kind = "Temporary" if keys.session_token else "Simple"
    return {
        "aws.credentials.provider": f"{_S3A}.{kind}AWSCredentialsProvider",
        "access.key": keys.access_key_id,
        "secret.key": keys.secret_access_key,
        **({"session.token": keys.session_token} if keys.session_token else {}),
    }


def _connection(settings: AwsSettings) -> dict[str, str]:
    waits = {"connection.establish.timeout": settings.connect_timeout, "connection.timeout": settings.request_timeout}
    own = {key: str(round(seconds * 1000)) for key, seconds in waits.items() if seconds}
    if settings.proxy:
        proxy = urlsplit(settings.proxy)
        secure = proxy.scheme == "https"
        port = proxy.port or (443 if secure else 80)
        own |= {"proxy.host": proxy.hostname or "", "proxy.port": str(port), "proxy.ssl.enabled": _flag(secure)}
        if proxy.username:
            own |= {"proxy.username": unquote(proxy.username), "proxy.password": unquote(proxy.password or "")}
    return own


def _encryption(settings: AwsSettings, version: Version) -> dict[str, str]:
    if not settings.encryption:
        return {}
    if settings.encryption == "aws:kms:dsse" and version < _SDK_V2:
        raise UsageError("Spark's Hadoop is older than 3.4, and cannot write aws:kms:dsse. Use aws:kms, or Spark 4.")
    key = {"encryption.key": settings.kms_key_id} if settings.kms_key_id else {}
    return {"encryption.algorithm": S3A_NAMES[settings.encryption], **key}


def _storage_class(settings: AwsSettings, version: Version) -> dict[str, str]:
    if settings.storage_class in (None, "STANDARD"):
        return {}
    if version < _STORAGE_CLASS:
        raise UsageError("Spark's Hadoop is older than 3.3.5, and cannot set a storage class. Leave it out.")
    return {"create.storage.class": str(settings.storage_class).lower()}


def _payer(settings: AwsSettings, version: Version) -> dict[str, str]:
    if settings.requester_pays and version < _REQUESTER_PAYS:
        raise UsageError("Spark's Hadoop is older than 3.3.5, and cannot reach a Requester Pays bucket. Use Spark 4.")
    return {S3A_PAYS: "true"} if settings.requester_pays else {}


def _flag(value: bool) -> str:
    return str(value).lower()
