"""Plain text, as articles."""

import re
from collections.abc import Mapping

from geoaft.errors import InputError, under

_BEFORE_TITLE = re.compile(r"\n[ \t]*\n(?= ?(?:# +\S.*|= [^=\n].* = ?)$)", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n[ \t]*\n")


def decode(content: bytes) -> str:
    """With line ends as \\n, so that the system that saved a file changes nothing."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8; save the file as UTF-8 (in a spreadsheet, as 'CSV UTF-8')"
        ) from None
    if "\0" in text:
        raise InputError("it holds NUL bytes, as UTF-16 does; save the file as UTF-8")
    return re.sub(r"\r+\n|\r", "\n", text)


def articles_of_file(content: bytes) -> list[str]:
    """Articles start at titles, `# Title` or `= Title =`. With no titles, at blank lines."""
    text = decode(content).strip()
    parts = (_BEFORE_TITLE if _BEFORE_TITLE.search(text) else _BLANK_LINE).split(text)
    if len(texts := [part.strip() for part in parts if part.strip()]) < 2:
        raise InputError(
            "this is one article, which cannot be split; put a blank line between articles or, "
            "if it is a table, name its columns"
        )
    return texts


def articles_of_files(files: Mapping[str, bytes]) -> list[str]:
    texts = []
    for name, content in files.items():
        with under(name):
            texts.append(decode(content).strip())
            if not texts[-1]:
                raise InputError("this file is empty; remove it")
    return texts
