"""Storage in a local folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from lakefall.core.errors import Gone
from lakefall.storage.port import Blob

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


@dataclass(frozen=True)
class Folder:
    root: Path

    def list(self, prefix: str = "") -> Iterator[Blob]:
        start = self.root / prefix.rpartition("/")[0]
        for folder, _, names in os.walk(start, followlinks=True):
            base = f"{Path(folder).relative_to(self.root).as_posix()}/".removeprefix("./")
            for name in names:
                if (path := base + name).startswith(prefix) and (blob := self.stat(path)):
                    yield blob

    def stat(self, path: str) -> Blob | None:
        try:
            status = os.stat(f"{self.root}/{path}")  # noqa: PTH116 (a Path per file slows listing)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not S_ISREG(status.st_mode):
            return None
        modified = _EPOCH + _MICROSECOND * (status.st_mtime_ns // 1000)
        return Blob(path, _version(status), status.st_size, modified)

    @contextmanager
    def read(self, path: str, version: str | None = None) -> Iterator[BinaryIO]:
        try:
            stream = (self.root / path).open("rb")
        except FileNotFoundError as error:
            raise Gone(f"{path} does not exist") from error
        with stream:
            _require(stream, path, version)
            yield stream
            _require(stream, path, version)

    @contextmanager
    def write(self, path: str) -> Iterator[BinaryIO]:
        with self._drafted(path, Path.replace) as stream:
            yield stream

    def create(self, path: str, content: bytes) -> bool:
        try:
            with self._drafted(path, _link) as stream:
                stream.write(content)
        except FileExistsError:
            return False
        return True

    @contextmanager
    def _drafted(self, path: str, publish: Callable[[Path, Path], object]) -> Iterator[BinaryIO]:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            publish(draft, target)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def local_path(self, path: str) -> Path:
        return self.root / path


def _link(draft: Path, target: Path) -> None:
    """A link appears whole, and only where there is no file."""
    try:
        target.hardlink_to(draft)
    except OSError as error:
        if target.exists():
            raise FileExistsError(target) from error
        draft.rename(target)  # The disk has no links.


def _version(status: os.stat_result) -> str:
    # The change time tells a rewrite that kept the size and the modified time.
    return f"{status.st_mtime_ns:x}-{status.st_ctime_ns:x}-{status.st_size:x}"


def _require(stream: BinaryIO, path: str, version: str | None) -> None:
    if version is not None and _version(os.fstat(stream.fileno())) != version:
        raise Gone(f"{path} was overwritten")
