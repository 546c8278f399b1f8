"""Keeping credentials out of messages, logs, reports and table properties."""

import os
import re
from collections.abc import Mapping

MASK = "***"
_MIN_LENGTH = 6
_MIN_ENVIRONMENT_LENGTH = 16  # shorter ones are stand-ins for a test server
_ENVIRONMENT = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_NAME = re.compile(
    r"(secret|password|passwd|passphrase|token|credential)s?\b"
    r"|\b(pwd|authorization|connection string|(access|account|api|encryption|private|secret|shared|sse) ?key)\b"
)
# These last words say something about a secret, as in `token-refresh-enabled`.
_ABOUT_A_SECRET = re.compile(r"\b(at|enabled|endpoint|ms|provider|type|url)$")
_SHAPES = (
    re.compile(r"(://[^\s/:@\"']*:)[^\s/\"']+(?=@)"),
    re.compile(r"(?i)([?&;](?:x-amz-(?:signature|credential|security-token)|signature|sig|password)=)[^\s&;\"']+"),
    re.compile(r"(?i)(\b(?:password|passwd|pwd)=)[^\s&;,\"'/]+(?![^\s&;,\"'])"),  # but not a partition's folder
    re.compile(r"(\bSignature=)[0-9a-f]{64}"),
    re.compile(r"(\bBearer +)[\w.~+/-]+=*"),
    re.compile(r"(\bbearer +)[\w.~+/-]{16,}=*"),  # the length spares prose such as "a bearer token"
)
_NAME_LIKE = re.compile(r"[\w.-]{,19}")

_remembered: set[str] = set()


def is_secret(key: str) -> bool:
    """Whether a property of this name holds a credential."""
    name = " ".join(_WORDS.findall(key)).lower()
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def remember_secrets(properties: Mapping[str, object]) -> None:
    """From now on, `redact` hides the values of the secret properties in this process."""
    for key, value in properties.items():
        if isinstance(value, Mapping):
            remember_secrets({f"{key}.{inner}": held for inner, held in value.items()})
        elif value is not None and is_secret(key):
            # An OAuth2 credential is `id:secret` and a header is `Basic secret`. The secret also travels alone.
            forms = (str(value), re.split("[: ]", str(value), maxsplit=1)[-1])
            _remembered.update(form for form in forms if len(form) >= _MIN_LENGTH)


def redact(text: str) -> str:
    ambient = (os.environ.get(name, "") for name in _ENVIRONMENT)
    secrets = _remembered | {value for value in ambient if len(value) >= _MIN_ENVIRONMENT_LENGTH}
    for secret in sorted(secrets, key=len, reverse=True):
        if secret in text:
            text = _hide(secret, text)
    for shape in _SHAPES:
        text = shape.sub(rf"\1{MASK}", text)
    return text


def _hide(secret: str, text: str) -> str:
    if not _NAME_LIKE.fullmatch(secret):
        return text.replace(secret, MASK)
    # A short secret such as "testing" may well be part of a path or of a table's name too.
    alone = re.compile(rf"(?<![\w.-]){re.escape(secret)}(?![\w-]|\.\w)")
    return re.sub(r"[^\s\"',;&?()]+", lambda word: word[0] if "/" in word[0] else alone.sub(MASK, word[0]), text)
