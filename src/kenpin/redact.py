"""Keeps secrets out of everything that kenpin prints or stores.

`redact` is for any text, data values included, and masks only what is known to be secret.
`redact_url` and `redact_addresses` are for places and for other programs' messages, and keep no
URL's user part or query, whatever its parameters are called.
"""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import unquote

MASK = "***"
# Masking a shorter secret wherever it occurs would shred ordinary words and numbers.
_SHORTEST_SECRET = 4
# A secret shorter than this may be a word, such as "postgres", and is masked only as a whole one.
_SHORTEST_UNMISTAKABLE = 12

_SECRET_KEY = re.compile(
    r"pass(word|wd|phrase)?$|secret|token$|private_key|(api|access|account)_?key$", re.IGNORECASE
)
_URL = re.compile(
    r"""(?P<scheme>[a-z][a-z0-9+.-]{0,30})://
    # A password may hold / ? # and @ unescaped; what follows its colon is then no port.
    (?:(?P<user>[^/?#:@\[]*:(?!\d*(?:[/?#]|$))[^?]*|[^/?#:@\[]*:(?!\d*(?:[/?#]|$)).*|[^/?#]*)@)?
    (?P<place>[^?]*)(?:\?(?P<query>.*))?""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_URL_IN_TEXT = re.compile(r"""\b[a-z][a-z0-9+.-]{0,30}://[^\s"'<>`]*[^\s"'<>`.,;:)]""", re.I)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+(?=@)")
_DSN_PASSWORD = re.compile(r"(\b(?:password|passwd|pwd)=)(?:'[^']*'|[^\s;&\"']+)", re.IGNORECASE)
_MISTYPED_LOGIN = re.compile(r"^\s*[\w+]{2,}(?::|//).*@")
_MISTYPED_QUERY = re.compile(r"(?<=[?&])\w+=.*", re.DOTALL)
_HASHED_QUERY = re.compile(rf"{re.escape(MASK)}[0-9a-f]{{8}}")
# In these, ? is a wildcard, and @ a letter of a name.
_PATH_SCHEMES = ("s3", "s3a", "gs", "gcs", "file")

_secrets: set[str] = set()


def remember_secret(secret: str | None) -> None:
    """Have `redact` mask this value from now on."""
    if secret and len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)


def remember_secrets_in(settings: object) -> None:
    """Remember the values of keys such as `password`, at any depth of a profile or config."""
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            if type(value) in (str, int, float) and _SECRET_KEY.search(str(key)):
                remember_secret(str(value))
            else:
                remember_secrets_in(value)
    elif isinstance(settings, list | tuple):
        for item in settings:
            remember_secrets_in(item)


def remember_url(url: str) -> None:
    """Have `redact` mask this URL's credentials and query, should a library quote them alone."""
    if not (parts := _url_parts(url)):
        return
    name, colon, password = (parts["user"] or "").partition(":")
    is_web = parts["scheme"].lower().startswith("http")
    for secret in (password if colon else name * is_web, (parts["query"] or "") * is_web):
        if not _HASHED_QUERY.fullmatch(secret):
            remember_secret(secret)
            remember_secret(unquote(secret))


def redact(text: str) -> str:
    """Mask remembered secrets and passwords in URLs. Other data stays as it is.

    >>> redact("postgresql://ann:p@ss@db/sales?table=t")
    'postgresql://ann:***@db/sales?table=t'
    >>> redact("https://example.com/items?sortkey=price")
    'https://example.com/items?sortkey=price'
    """
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_UNMISTAKABLE:
            text = text.replace(secret, MASK)
        elif secret in text:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text, flags=re.ASCII)
    return _URL_PASSWORD.sub(rf"\1{MASK}", text)


def redact_url(url: str) -> str:
    """Return a place with no user part, and a hash for its query. A plain path stays as it is.

    >>> redact_url("https://TOKEN@example.com/a.csv?date=0713")
    'https://example.com/a.csv?***4bef26a7'
    >>> redact_url("s3://inbox/2024-0?/a@b.csv")
    's3://inbox/2024-0?/a@b.csv'
    """
    if not (parts := _url_parts(url)):
        return url
    query = parts["query"]
    if query and not _HASHED_QUERY.fullmatch(query):
        query = MASK + hashlib.sha256(query.encode(errors="replace")).hexdigest()[:8]
    return f"{parts['scheme']}://{parts['place']}" + (f"?{query}" if query else "")


def redact_missing_path(path: str) -> str:
    """`redact_url` for a path that names no file, and so may be a mistyped URL.

    >>> redact_missing_path("https:/TOKEN@example.com/a.csv?code=1")
    '***@example.com/a.csv?***'
    >>> redact_missing_path("inbox/2024-0?/a@b.csv")
    'inbox/2024-0?/a@b.csv'
    """
    if _URL.fullmatch(path):
        return redact_url(path)
    return _MISTYPED_QUERY.sub(MASK, _MISTYPED_LOGIN.sub(f"{MASK}@", path))


def redact_addresses(text: str) -> str:
    """Apply `redact_url` to each URL in a message, and mask a connection string's password.

    >>> redact_addresses("404 at 'http://ann:pw@example.com/a.csv'. host=db password=xyz")
    "404 at 'http://example.com/a.csv'. host=db password=***"
    """
    text = _URL_IN_TEXT.sub(lambda url: redact_url(url[0]), text)
    return _DSN_PASSWORD.sub(rf"\1{MASK}", text)


def _url_parts(url: str) -> re.Match[str] | None:
    parts = _URL.fullmatch(url)
    if parts and parts["scheme"].lower() in _PATH_SCHEMES and ":" not in (parts["user"] or ""):
        return None
    return parts
