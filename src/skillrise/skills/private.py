"""Recognises files that hold credentials, which are never copied with a skill or into a run."""

import re
from collections.abc import Callable
from pathlib import PurePath

_NAMES = re.compile(
    r"(?i).*\.env|\.env[._-].*|\.envrc|\.dev\.vars|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.my\.cnf"
    r"|\.htpasswd|\.git-credentials|\.ssh|\.aws|\.kube|\.gnupg|\.secrets?|id_(?:rsa|dsa|ecdsa|ed25519)"
    r"|\.?(?:credentials|secrets?|client_secret.*)\.(?:json|ya?ml|toml|ini)|token\.(?:json|pickle)"
    r"|.*\.(?:p12|pfx|jks|keystore|ppk)"
)
_TEMPLATE = re.compile(r"(?i)(?:^|[._-])(?:example|sample|template|dist)(?:$|[._-])")
_MAY_HOLD_A_KEY = ("", ".pem", ".key", ".p8", ".asc", ".json")
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{60}")


def is_private(path: PurePath, content: Callable[[], bytes]) -> bool:
    """`path` is relative to what is copied. `content` is read only if the name cannot tell."""
    if any(_NAMES.fullmatch(part) and not _TEMPLATE.search(part) for part in path.parts):
        return True
    return path.suffix.lower() in _MAY_HOLD_A_KEY and bool(_PRIVATE_KEY.search(content()))
