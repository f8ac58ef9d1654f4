"""Which local files a path, a folder or a pattern names, and each one's format and encoding."""

import glob
import os
import re
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray
lazy import chardet

from mercer.inputs import as_matrix

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "mercer.readers.csv:CsvPart"),
    **dict.fromkeys((".parquet", ".pq", ".parq"), "mercer.readers.formats:ParquetPart"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "mercer.readers.formats:JsonPart"),
    **dict.fromkeys(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "mercer.readers.formats:SheetPart"
    ),
    ".npy": "mercer.readers.formats:NpyPart",
}
"""For each suffix, the `Part` that reads it. It is imported only when such a file is opened."""
CODECS = {".gz": "gzip"}
"""The suffixes of compression that may follow a format's, with Arrow's names for the codecs."""


HEAD_BYTES = 1 << 20
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


class SharedPath(str):
    """A path that Dask's workers see too, and read themselves."""


def is_path(data: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(data, str | os.PathLike)


def find_files(location: str | os.PathLike[str]) -> list[Path]:
    """A file, the tables in a folder, or a pattern's matches. A name that exists is no pattern."""
    text = os.fspath(location)
    path = Path(text).expanduser()
    if text and path.exists():
        matches = [path]
    elif re.match(r"\w{2,}://", text):
        raise ValueError(f"{text} is a URL, and only local files are read; download it first")
    else:
        found = glob.glob(str(path), recursive=True) if text else []  # noqa: PTH207
        matches = [Path(one) for one in found if Path(one).name != "_SUCCESS"]
    if not matches:
        raise ValueError(f"there is no file {text!r}")
    files = {
        file for match in matches for file in (_tables_in(match) if match.is_dir() else [match])
    }
    if not files:
        raise ValueError(f"{text} holds no file that ends in {', '.join(FORMATS)}")
    if odd := [file for file in files if not file.is_file()]:
        raise ValueError(
            f"{odd[0]} is not a regular file, and must be read more than once; save it"
        )
    return sorted(files)


def partition_values(file: Path, location: str | os.PathLike[str]) -> list[tuple[str, str]]:
    """The columns that folders like year=2024 stand for, unless `location` spells them out."""
    spelled = Path(location).expanduser().parts
    folders = [name.partition("=") for name in file.parent.parts if name not in spelled]
    return [
        (column, unquote(value).replace("__HIVE_DEFAULT_PARTITION__", ""))
        for column, equals, value in folders
        if column and equals
    ]


def file_suffix(path: Path) -> str:
    """The suffix that shows a file's format: ".csv" for A.CSV.gz."""
    return Path(path.stem if file_codec(path) else path).suffix.lower()


def file_codec(path: Path) -> str | None:
    """The compression that a file's name shows, if any."""
    return CODECS.get(path.suffix.lower())


def is_array_file(location: str | os.PathLike[str]) -> bool:
    path = Path(location).expanduser()
    return file_suffix(path) == ".npy" and path.is_file()


def load_array(path: str | os.PathLike[str]) -> NDArray[Any]:
    """A .npy file, mapped into memory."""
    try:
        array = np.lib.format.open_memmap(Path(path).expanduser(), mode="r")
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} cannot be read as an array of numbers: {error}") from error
    return as_matrix(array, str(path))


def _tables_in(folder: Path) -> list[Path]:
    # Writers keep their markers, checksums and logs under names like _SUCCESS and .part-0.crc.
    return [
        file
        for file in folder.rglob("*")
        if file.is_file()
        and file_suffix(file) in FORMATS
        and not any(name.startswith((".", "_", "~$")) for name in file.relative_to(folder).parts)
    ]


def decode(content: bytes, name: object) -> tuple[str, str]:
    """The text of a file's first `HEAD_BYTES`, and the name of the codec for all of it."""
    # A table is too unlike prose for any detector to tell one code page from another.
    page = os.environ.get("MERCER_CODE_PAGE") or "cp1252"
    try:
        encoding = chardet.detect(
            content,
            include_encodings=[*UNICODE, page],
            no_match_encoding=page,
            max_bytes=len(content) + 1,
            compat_names=False,
        )["encoding"]
    except ValueError as error:
        raise ValueError(
            f"MERCER_CODE_PAGE must name a code page, such as cp1251, not {page!r}"
        ) from error
    # chardet takes ASCII for binary once 1% of it is padding or other control codes.
    if encoding in (None, "ascii") and content.isascii():
        encoding = "utf-8"
    if encoding is None:
        raise ValueError(
            f"{name} is not text in a known encoding; save it as UTF-8, or a table as Parquet"
        )
    return content.decode(encoding, "replace").lstrip("\ufeff"), encoding
