"""Reading the files that users and boards write, whatever editor or platform they came from."""

from __future__ import annotations

import codecs
import json
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from npu_conformance.core.errors import BadInput

_LFS_POINTER = b"version https://git-lfs"
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {(error.strerror or 'cannot be read').lower()}") from None


def read_text(path: Path) -> str:
    """The text of a UTF-8 or UTF-16 file, without its byte order mark and with plain line ends."""
    data = read_bytes(path)
    if data.startswith(_LFS_POINTER):
        raise BadInput(f"{path}: this is a Git LFS pointer, not the file; run `git lfs pull`")
    try:
        text = data.decode("utf-16" if data.startswith(_UTF16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: not UTF-8 text (at byte {error.start})") from None
    if not text.strip():
        raise BadInput(f"{path}: the file is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json_object(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: not valid JSON: {error}") from None
    if not isinstance(record, dict):
        raise BadInput(f"{path}: expected a JSON object")
    return record


def check_format(
    record: Mapping[str, Any], supported: int, source: Path | str, oldest: int | None = None
) -> None:
    """A file that does not give its format is taken to have this one."""
    version = next((value for key, value in record.items() if key.casefold() == "format"), supported)
    if type(version) not in (int, float):
        raise BadInput(f"{source}: 'format' must be a number, not {version!r}")
    if version not in range(oldest or supported, supported + 1):
        advice = "; upgrade npu-conformance" if version > supported else ""
        raise BadInput(
            f"{source}: format {version} is unknown; this version reads format {supported}{advice}"
        )


def find_file(folder: Path, name: str) -> Path:
    """`folder/name`, in whatever letter case it is there: a board's FAT card may give RESULT.JSON back."""
    path = folder / name
    if path.exists() or not folder.is_dir():
        return path
    return next((entry for entry in folder.iterdir() if entry.name.casefold() == name.casefold()), path)


def plain_json(value: object) -> Any:
    """The value as it would come back from a JSON file, with text for what JSON has no form for."""
    return json.loads(
        json.dumps(value, default=lambda odd: sorted(odd, key=str) if isinstance(odd, Set) else str(odd))
    )


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """At any depth and in order of name, but for hidden files such as the `._` twins that macOS leaves."""
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise BadInput(f"{folder}: there is no {' or '.join(suffixes)} file in this folder")
    return found
