"""The base class of every struct that is stored in a run."""

from msgspec import Struct

# The `format` attribute of the files that this release writes.
ARCHIVE_FORMAT = 2


class StoredStruct(Struct, forbid_unknown_fields=True):
    """A struct whose encoded field names and field order are part of the archive format.

    Decoding rejects an unknown key, so that a renamed field cannot load as its default. To rename
    an attribute, keep its key with `msgspec.field(name=...)`. Any other change needs a higher
    `ARCHIVE_FORMAT` and a migration. tests/archive/test_schema.py lists the keys.
    """
