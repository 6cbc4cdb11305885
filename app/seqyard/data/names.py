"""What a file's name tells: its compression, its format and its place among shards."""

import re
from collections.abc import Iterable
from pathlib import Path

COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst", ".zstd": "zst"}
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".tsv", ".csv", *JSON_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)

_COUNTED_SHARD = re.compile(r"[-_.]?(\d+)-of-(\d+)(?:-[0-9a-f]{8,})?")  # The Hugging Face Hub adds a hash.
_NUMBERED_SHARD = re.compile(r"[-_.]?(?<![\dvV])(\d+)(?=\D*$)")  # A v makes it a version.
_ABOUT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|citation|(dataset_(infos?|dict)|dataset-metadata))(\.[a-z]+)?"
    r"|_success|(_common)?_metadata|_(started|committed)_\d+",  # Spark and Dask write these.
    re.I,
)


def compression_of(path: Path) -> str | None:
    return COMPRESSIONS.get(path.suffix.lower())


def unpacked(path: Path) -> Path:
    return path.with_suffix("") if compression_of(path) else path


def suffix_of(path: Path) -> str:
    """The suffix that tells the format, in lower case: `.tsv` for `a.TSV`, `a.tsv.gz` and `a.tsv.00`."""
    return Path(re.sub(r"(?<=.)[-_.]\d+(-of-\d+)?$", "", unpacked(path).name)).suffix.lower()


def is_table(path: Path) -> bool:
    return suffix_of(path) in TABLE_SUFFIXES


def is_about_data(path: Path) -> bool:
    """Whether it is a README, a licence or the like, which comes with data and holds none."""
    return bool(_ABOUT_DATA.fullmatch(path.name))


def is_partition(folder: Path) -> bool:
    """Whether it is named for a column's value, as `label=billing` is."""
    return bool(re.fullmatch(r"[^=]+=[^=]*", folder.name))


def files_under(folder: Path) -> list[Path]:
    """All but the hidden files, at any depth, with numbers in their order: `part2` before `part10`."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return in_order(path for path in found if not any(p[0] == "." for p in path.relative_to(folder).parts))


def in_order(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def join_shards(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Each series of shards, in order, under the name of the whole. Any other file stands for itself.

    A series is numbered `-of-` its length, or else from 0 or 1 without a gap, which sizes and years are not.
    """
    series: dict[Path, list[tuple[int, Path]]] = {}
    for path in paths:
        name = unpacked(path).name
        found = _COUNTED_SHARD.search(name) or _NUMBERED_SHARD.search(name)
        whole = path.parent / (name[: found.start()] + name[found.end() :] or "part") if found else path
        series.setdefault(whole, []).append((int(found[1]) if found else -1, path))

    wholes: dict[Path, list[Path]] = {}
    for whole, shards in series.items():
        numbers, files = zip(*sorted(shards), strict=True)
        unbroken = numbers[0] in (0, 1) and numbers == tuple(range(numbers[0], numbers[0] + len(numbers)))
        if len(files) > 1 and (unbroken or all(map(stated_shards, files))):
            wholes[whole] = list(files)
        else:
            wholes.update({path: [path] for _, path in shards})
    return wholes


def stated_shards(path: Path) -> int | None:
    """2 for `train-00000-of-00002.tsv`."""
    found = _COUNTED_SHARD.search(path.name)
    return int(found[2]) if found else None
