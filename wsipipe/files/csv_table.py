"""Tables for spreadsheets, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from wsipipe.files.tables import as_cell


def csv_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Missing values are empty. Text that a spreadsheet would run gets a leading apostrophe."""
    text = io.StringIO(newline="")
    writer = csv.writer(text)
    writer.writerow(map(as_cell, columns))
    writer.writerows([as_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")
