"""The most that a file may hold. docs/files.md states the same figures."""

MB = 1024 * 1024
FILE_BYTES = 20 * 1024 * MB
UNPACKED_BYTES = 50 * 1024 * MB
# Real data packs to a tenth or so. A small file may pack as well as it likes.
UNPACK_RATIO = 200
ALWAYS_UNPACKED_BYTES = 256 * MB
WORKBOOK_BYTES = 50 * MB
WORKBOOK_UNPACKED_BYTES = 400 * MB
COLUMNS = 4096
ROW_BYTES = 16 * MB
NESTING = 100
TITLE_LINES = 100
FOOTER_LINES = 100
SHEET_ROWS = 1_048_576
SET_ASIDE_ROWS = 100_000

LONG_ROW = f"the row is longer than the limit of {ROW_BYTES // MB} MB"
MANY_COLUMNS = f"the file has more than the limit of {COLUMNS} columns"


def unpacked_bytes(packed: int) -> int:
    """What this many bytes may unpack to."""
    return min(max(packed * UNPACK_RATIO, ALWAYS_UNPACKED_BYTES), UNPACKED_BYTES)
