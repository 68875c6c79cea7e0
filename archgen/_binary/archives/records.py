"""A Python package's RECORD, which lists each of its files with a hash and a size."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterator, Mapping

from archgen._binary.formats.source import DamageError, Source

Stamp = tuple[str, str]  # a hash and a size, as a row has them


def stamp_of(source: Source) -> Stamp:
    digest = hashlib.sha256()
    for chunk in source.chunks(0, source.size):
        digest.update(chunk)
    return f"sha256={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')}", str(source.size)


def rows_of(record: bytes) -> Iterator[list[str]]:
    try:
        yield from filter(
            None, csv.reader(io.StringIO(record.decode("utf-8", "surrogateescape"), newline=""))
        )
    except csv.Error as error:
        raise DamageError(f"its RECORD is corrupt ({error})") from None


def restamped(record: bytes, stamps: Mapping[str, Stamp]) -> bytes:
    page = io.StringIO()
    writer = csv.writer(page, lineterminator="\r\n" if b"\r\n" in record else "\n")
    writer.writerows([row[0], *stamps[row[0]]] if row[0] in stamps else row for row in rows_of(record))
    return page.getvalue().encode("utf-8", "surrogateescape")
