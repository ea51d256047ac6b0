"""Keeping compiled kernels on disk, each in one file that is verified before it is used.

Numba's own cache trusts its files, so one damaged block crashes every later run, and it passes
over a folder that it cannot write to. This stands in for it, through Numba's private interface.
"""

import getpass
import hashlib
import os
import pickle
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import compiler, registry, serialize

PACKAGE = Path(__file__).parent.parent
_DIGEST_SIZE = hashlib.sha256().digest_size


def _private_temporary_folder() -> Path | None:
    """Code is run from it, so it has to be one that no other user can have written to."""
    with suppress(OSError, KeyError):
        user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
        folder = Path(tempfile.gettempdir(), f"twopart-{user}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if os.name == "nt" or (status.st_uid == user and not status.st_mode & 0o077):
            return folder
    return None


def _roots() -> Iterator[Path]:
    """The usual place, and then one for machines on which that cannot be written."""
    yield Path(os.environ.get("TWOPART_CACHE") or platformdirs.user_cache_dir("twopart"))
    if spare := _private_temporary_folder():
        yield spare


@cache
def _folder_name(source_folder: Path) -> str:
    """It changes with the processor, the compiler and any source that a kernel could use.

    A kernel may use what is in its own folder and in this one. The layers see to that.
    """
    processor = registry.cpu_target.target_context.codegen().magic_tuple()
    tools = sys.version, numba.__version__, llvmlite.__version__, processor
    digest = hashlib.sha256(repr(tools).encode())
    for folder in (Path(__file__).parent, source_folder):
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{source_folder.name}-{digest.hexdigest()[:16]}"


class KernelFile:
    """One kernel's compiled code. The `…_overload` methods are what Numba calls on a cache."""

    def __init__(self, source_folder: Path, name: str) -> None:
        self._path = Path(_folder_name(source_folder), name)

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self._path.as_posix().encode() + content).digest()

    def read(self) -> bytes | None:
        """The first copy that is whole."""
        for root in _roots():
            with suppress(OSError):
                stored = (root / self._path).read_bytes()
                digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
                if digest == self._digest(content):
                    return content
        return None

    def load_overload(self, _signature: Any, context: Any) -> Any:
        if (content := self.read()) is None:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, _signature: Any, compiled: Any) -> None:
        """If no place takes it, the next process compiles it again."""
        content = serialize.dumps(compiled._reduce())
        for root in _roots():
            target = root / self._path
            draft = target.with_name(f".{secrets.token_hex(8)}.partial")
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._digest(content) + content)
                draft.replace(target)
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()
