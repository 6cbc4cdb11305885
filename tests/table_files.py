"""Writing tables for the tests, with other code than Seqyard's own."""

import bz2
import csv
import gzip
import io
import json
import lzma
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from seqyard import read_pairs
from seqyard.data.reading import ReadLog, reading

PACKERS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda raw: pa.compress(raw, "zstd", asbytes=True),
}


def saved(name, content):
    path, raw = Path(name), content if isinstance(content, bytes) else content.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(PACKERS.get(path.suffix, bytes)(raw))
    return name


def workbook(name, **sheets):
    with xlsxwriter.Workbook(
        name, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}
    ) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return name


def table(name, header, rows):
    """The same table in the format of any suffix."""
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    suffix = Path(name).suffixes[0]
    if suffix == ".xlsx":
        return workbook(name, data=[header, *rows])
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(objects), name)
        return name
    if suffix == ".json":
        return saved(name, json.dumps(objects, indent=1))
    if suffix == ".jsonl":
        return saved(name, "".join(f"{json.dumps(row)}\n" for row in objects))
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",").writerows([header, *rows])
    return saved(name, text.getvalue())


def logged(name, log=None, **options):
    """A file's pairs, and the log's notes as one text."""
    with reading(log or ReadLog()) as log:
        return list(read_pairs([name], **options)), "\n".join(log.notes)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """In place of conftest's, which spends longer finding the plugins than these tests take."""
    monkeypatch.chdir(tmp_path)
