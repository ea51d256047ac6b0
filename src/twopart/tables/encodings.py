"""Bytes to text. Unicode and Windows-1252 are detected; any other encoding has to be named."""

import re
from itertools import islice

import chardet

from twopart.errors import DataError

UNREADABLE = "\ufffd"
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "mac_roman"]
_CLOSE = 0.55  # of the best guess's score: Windows-1252 is so common that it need not come first
_TELLING_CELLS = 2000


def _telling(raw: bytes) -> bytes:
    """The cells that are not plain ASCII: among thousands of numbers, the detector misses them."""
    if b"\0" in raw[:1000]:  # UTF-16
        return raw[:4000]
    lines = () if raw.isascii() else (line for line in raw.splitlines() if not line.isascii())
    cells = (cell for line in lines for cell in re.split(rb"[,;\t|]", line) if not cell.isascii())
    return b" ".join(islice(cells, _TELLING_CELLS))


def decoded(raw: bytes, encoding: str | None) -> tuple[str, str | None]:
    """The text, and a guess at its encoding if that is in doubt.

    Doubtful bytes become `UNREADABLE`, which matters only if a wanted cell has one.
    """
    if encoding is not None:
        try:
            return raw.decode(encoding).removeprefix("\ufeff"), None
        except (LookupError, TypeError, ValueError) as error:
            raise DataError(f"Cannot read the file with encoding={encoding!r}: {error}.") from None
    sample = _telling(raw)
    guesses = chardet.detect_all(sample, True, include_encodings=[*_UNICODE, *_CODE_PAGES])
    best, score = guesses[0]["encoding"] or "utf-8", guesses[0]["confidence"]
    if best.lower().startswith("utf-16"):
        return raw.decode(best), None
    close = (guess["encoding"] for guess in guesses if guess["confidence"] >= _CLOSE * score)
    readings = {sample.decode(each or best, "replace") for each in close}
    some_utf8 = not sample.decode("utf-8", "ignore").isascii()
    if sample and not some_utf8 and sample.decode("cp1252", "ignore") in readings:
        return raw.decode("cp1252"), None
    text = raw.decode("utf-8-sig", "replace")
    whole = text.count(UNREADABLE) == raw.count(UNREADABLE.encode())
    return text, None if whole else "a mixture" if some_utf8 else best
