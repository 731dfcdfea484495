"""The `[problem]` settings that override what the table reader detects."""

from typing import Annotated, Literal

from msgspec import Meta, structs

from islands.config.settings import Settings
from islands.data.text import TextEncoding

DecimalMark = Annotated[
    Literal[".", ","] | None, Meta(description="The table's decimal mark. Default: detected.")
]
HeaderLine = Annotated[
    Annotated[int, Meta(ge=0)] | None,
    Meta(description="The line of the column names, from 1, or 0 for none. Default: detected."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    Meta(description="Whether day or month comes first in 01/02/2024. Default: detected."),
]
SheetName = Annotated[
    str | None,
    Meta(description="The worksheet of an .xlsx file. Default: the only one with the columns."),
]


class ReadOptions(Settings, frozen=True, kw_only=True):
    """The base class of the settings of a problem that reads a table."""

    decimal: DecimalMark = None
    text_encoding: TextEncoding = None
    header_line: HeaderLine = None
    date_order: DateOrder = None
    sheet: SheetName = None


def extract_read_options(settings: Settings) -> ReadOptions:
    """Return the options of settings that declare these fields but have another base class."""
    return ReadOptions(
        **{field.name: getattr(settings, field.name) for field in structs.fields(ReadOptions)}
    )
