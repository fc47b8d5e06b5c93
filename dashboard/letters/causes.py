"""Letters died of one cause if they have the same task and the same error, but for its particulars. Pure."""

import re
from functools import lru_cache
from hashlib import blake2b

from collectors.formats.description import LINE_LENGTH
from collectors.formats.secrets import mask

VERSION = 1  # Raise it when the rules change, so that old and new causes are not mixed.

_KINDS = {
    "url": r"[a-z][a-z0-9+]{1,12}://[^\s'\"<>)]+",
    "email": r"[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w",
    "address": r"\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?",
    "time": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?",
    # A long word with a digit in it. Short ones, such as sha256 and utf-8, are more often names.
    "id": r"(?=[A-Za-z0-9_-]{0,100}\d)(?=[A-Za-z0-9_-]{0,100}[A-Za-z])[A-Za-z0-9_-]{8,}(?<!Error)(?<!Exception)",
}
_PARTICULAR = re.compile(
    r"(?<![A-Za-z0-9_])(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()) + ")"
    r"|(?<![A-Za-z0-9])(?P<n>\d+(?:[.,]\d+)*)"
)
_DIGITS = re.compile(r"\d")


def normalised(error: str) -> str:
    # Errors mostly differ only in their digits, so without them most are found in the cache.
    return _normalised(_DIGITS.sub("0", error[:LINE_LENGTH]), error[: error.find(":") + 1][:80])


@lru_cache(maxsize=4096)
def _normalised(error: str, head: str) -> str:
    kept = head if re.fullmatch(r"[A-Za-z_][\w.]*(?:Error|Exception):", head) else ""  # A class, such as S3Error.
    return kept + _PARTICULAR.sub(lambda match: f"<{match.lastgroup}>", mask(error[len(kept) :]))


def title(error: str, shape: str, origin: str) -> str:
    return (
        normalised(error) if error else f"No error given: {normalised(shape)}" + (f" from {origin}" if origin else "")
    )


def fingerprint(*parts: str | bytes) -> int:
    """As a signed 64-bit number."""
    joined = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return int.from_bytes(blake2b(joined, digest_size=8, person=b"%d" % VERSION).digest(), signed=True)
