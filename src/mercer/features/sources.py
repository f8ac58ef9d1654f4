"""The images in a folder and the texts in a file, as labelled items. Nothing here needs PyTorch."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mercer.features.files import Kind, Location, read_features
from mercer.readers.paths import FORMATS, HEAD_BYTES, decode, file_suffix

# Formats that Pillow may lack are listed too, so that such a file is refused and not left out.
IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
# Images may have labels beside them, and tables a few charts.
MOST_CHARTS = 20
TEXT_SUFFIXES = (".txt", ".jsonl")
# A JSON string, or an object with a "text" and nothing else. More fields make a table.
ONLY_A_TEXT = re.compile(r'\s*("|\{\s*"text"\s*:\s*"(\\.|[^"\\])*"\s*\})')
ONLY_NUMBERS = re.compile(r"[-+.,;\d\seE]+")


@dataclass(frozen=True)
class Corpus:
    """The items at `path`: file names below it for images, and the texts themselves."""

    path: Path
    kind: Kind
    labels: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def read(self, label: str) -> bytes:
        """All that an item's features depend on."""
        if self.kind == "image":
            return (self.path / label).read_bytes()
        return label.encode(errors="replace")


def open_corpus(path: Path) -> Corpus:
    """List a folder's images, or read a file's texts."""
    if path.is_dir():
        return _images(path)
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder at {path}")
    if path.suffix.lower() not in TEXT_SUFFIXES:
        raise ValueError(
            f"cannot take features from {path}; give a folder of images, a .txt or .jsonl file "
            "with one text on each line, or features in a .npy file"
        )
    return _texts(path)


def is_feature_source(location: Location) -> bool:
    """Whether a path holds images, prose, or features that name their model, and so no table."""
    path = Path(location).expanduser()
    if path.is_dir():
        files = list(_files(path))
        tables = sum(file_suffix(file) in FORMATS for file in files)
        return sum(map(_is_image, files)) > (max(tables // 2, MOST_CHARTS) if tables else 0)
    if not path.is_file():
        return False
    if path.suffix.lower() == ".npy":
        try:
            return read_features(path).model is not None
        except ValueError:
            return False
    if path.suffix.lower() == ".jsonl":
        return bool(ONLY_A_TEXT.match(_head(path)[0]))
    return path.suffix.lower() == ".txt" and _is_prose(path)


def _images(folder: Path) -> Corpus:
    names = sorted(file.relative_to(folder) for file in _files(folder))
    images = tuple(name.as_posix() for name in names if _is_image(name))
    if not images:
        raise ValueError(f"{folder} has no images (.png, .jpg, .webp and the like)")
    others = [name.as_posix() for name in names if not _is_image(name)]
    note = f"left out {len(others):,} file(s) in {folder} that are not named as images: "
    shown = ", ".join(others[:3]) + (", ..." if others[3:] else "")
    return Corpus(folder, "image", images, (note + shown,) if others else ())


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file below `folder` that is not hidden. Links are followed, but not in circles."""
    real = folder.resolve()
    if real in above:
        return
    for entry in list(os.scandir(folder)):
        if not entry.name.startswith("."):
            path = folder / entry.name
            yield from _files(path, above | {real}) if entry.is_dir() else [path]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _texts(path: Path) -> Corpus:
    try:
        lines = path.read_text(_head(path)[1]).lstrip("\ufeff").split("\n")
    except UnicodeError as error:
        raise ValueError(f"{path} mixes encodings ({error}); save it as UTF-8") from error
    is_json = path.suffix.lower() == ".jsonl"
    texts = tuple(
        _json_text(line, f"line {number} of {path}") if is_json else line.strip()
        for number, line in enumerate(lines, start=1)
        if line.strip()
    )
    if not texts:
        raise ValueError(f"{path} has no texts; put one on each line")
    if not is_json and all(map(ONLY_NUMBERS.fullmatch, texts)):
        raise ValueError(f"{path} holds numbers, not texts; save features with numpy.save, as .npy")
    return Corpus(path, "text", texts)


def _json_text(line: str, place: str) -> str:
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"{place} is not JSON: {error.msg}") from error
    text = value.get("text") if isinstance(value, dict) else value
    if not isinstance(text, str):
        raise ValueError(f'{place} must be a string, or an object with a "text" string')
    return text


def _is_prose(path: Path) -> bool:
    """Whether most lines are several words, with no separator that recurs as a table's does."""
    head = _head(path)[0][: 1 << 16]
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    # A number in every line marks a table too, unless it stands in a sentence.
    number = r"(?<!\S)[-+.]?\d"
    sentences = sum(len(line.split()) > 6 * len(re.findall(number, line)) for line in lines)
    separators = [r"\t", r"\|", r"[,;](?! )", r"  +"]
    for separator in separators if 2 * sentences > len(lines) else [*separators, number]:
        counts = Counter(len(re.findall(separator, line)) for line in lines)
        if any(count and times >= 0.9 * len(lines) for count, times in counts.items()):
            return False
    # Scripts that are written without spaces count a word for each letter.
    words = (len(re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\d]+", line)) for line in lines)
    return sum(count >= 3 for count in words) > len(lines) / 2


def _head(path: Path) -> tuple[str, str]:
    """The start of a file's text, and its encoding."""
    with path.open("rb") as file:
        return decode(file.read(HEAD_BYTES), path)
