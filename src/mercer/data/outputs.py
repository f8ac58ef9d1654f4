"""Write a file so that a failure leaves what was there before."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file, which takes the place of `path` once the block ends without an error.

    It is open to nobody who could not read the file that it replaces.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not an ordinary file")
    draft = target.with_name(f".{secrets.token_hex(4)}{target.suffix}")
    old = target.stat() if target.exists() else None
    draft.touch(0o600 if old else 0o666, exist_ok=False)
    try:
        yield draft
        if old:
            _copy_access(old, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        # Only root may give a file away, but a member of the group may still keep the group.
        for owner in -1, old.st_uid:
            with suppress(OSError):
                os.chown(draft, owner, old.st_gid)
    for_another_group = stat.S_IRWXG if draft.stat().st_gid != old.st_gid else 0
    with suppress(OSError):  # some file systems have no modes
        draft.chmod(old.st_mode & 0o777 & ~for_another_group)
