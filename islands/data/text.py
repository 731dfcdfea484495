"""Decodes the bytes of a user's text file."""

import re
from typing import Annotated

from msgspec import Meta

from islands.errors import InputError

TextEncoding = Annotated[
    str | None,
    Meta(description='The encoding of text files, such as "cp1251". Default: detected.'),
]

DETECTED_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Any bytes decode as Windows-1252. These sequences are implausible in any other code page.
UNAMBIGUOUS_CP1252_PATTERN = re.compile(
    r"""(?<=[A-Za-z])[ÄÖÜÉÅÇäöüßéáàâåçëíîóôú]{1,2}(?![^\0-\x7f])
    | [ÄÖÜÉÅÇäöüéáâåçíîóôú]{1,2}(?=[A-Za-z])
    | ñ(?=[aeiou]) | ç?(?:ão|õe) | (?<=m)³(?![A-Za-z]) | £(?![A-Za-z]) | º(?=[CF]\b)
    | \xa0?[°µ²±×·€‰®©–—\u2019\xa0]\xa0?(?![^\0-\x7f])""",
    re.VERBOSE,
)


def decode_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """Return `data` as text, without a byte-order mark. Line endings are unchanged.

    `encoding` is the value of `problem.text_encoding`. If it is None, the encoding is detected.
    Raises InputError, naming the file as `name`, if the data is not text in that encoding or the
    detected encoding is ambiguous.
    """
    codec = encoding or _detect_encoding(data, name)
    try:
        text = data.decode(codec).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"problem.text_encoding = {encoding!r} is not a text encoding") from None
    except UnicodeError as error:
        raise InputError(
            f"{name} is not valid {codec} text: {error}. Save it as UTF-8, or set "
            "problem.text_encoding to its encoding."
        ) from None
    if not encoding and codec == "cp1252":
        _reject_ambiguous_cp1252(text, name)
    return text


def _detect_encoding(data: bytes, name: str) -> str:
    if data.isascii() and b"\0" not in data:
        # Every candidate reads these bytes alike, and chardet takes 0.2 s to load.
        return "utf-8"
    import chardet

    encoding = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=DETECTED_ENCODINGS,
        compat_names=False,
    )["encoding"]
    if not encoding:
        raise InputError(f"{name} is not a text file. Save it as UTF-8 text, such as CSV.")
    return encoding


def _reject_ambiguous_cp1252(text: str, name: str) -> None:
    for run in re.finditer(r"[^\0-\x7f]+", text):
        match = UNAMBIGUOUS_CP1252_PATTERN.match(text, run.start())
        if not match or match.end() < run.end():
            line_number = text.count("\n", 0, run.start()) + 1
            excerpt = text[max(run.start() - 8, 0) : run.start() + 12]
            raise InputError(
                f"{name} is not UTF-8, and its encoding is ambiguous: as Windows-1252, line "
                f"{line_number:,} has {excerpt!r}. Save it as UTF-8, or set problem.text_encoding "
                'to its encoding, such as "cp1252", "cp1250", "cp1251", "shift_jis" or "gbk".'
            )
