"""The file: a ZIP archive of one JSON document and the NumPy arrays that it refers to."""

from __future__ import annotations

import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxra._core.fit import Fit
from jaxra._labelled.encoding import decode, encode
from jaxra._labelled.study import Study

FORMAT, VERSION = "jaxra analysis", 1
HEADER = "analysis.json"
ZIP_START = b"PK\x03\x04"


def write(path: str | os.PathLike, fit: Fit, study: Study, frequencies: np.ndarray | None) -> None:
    """A reader finds the old file or the new one, and never part of one."""
    arrays: list[np.ndarray] = []
    content = encode({"fit": fit, "study": study, "frequencies": frequencies}, arrays)
    decode(content, arrays.__getitem__)  # What would not load must fail now, while it still exists.
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path} cannot be saved: there is no folder {target.parent}.")
    draft = target.with_name(f".jaxra-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            with zipfile.ZipFile(file, "w") as archive:
                header = {"format": FORMAT, "version": VERSION, "content": content}
                archive.writestr(HEADER, json.dumps(header))
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike) -> tuple[Fit, Study, np.ndarray | None]:
    foreign = ValueError(f"{path} is not a file that jaxra saved.")
    with Path(path).expanduser().open("rb") as file:
        if not ZIP_START.startswith(start := file.read(len(ZIP_START))):
            raise foreign
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(archive.read(HEADER)) if HEADER in archive.namelist() else None
        except _DAMAGE as error:
            raise _damaged(path, error if start else "it is empty") from error
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise foreign
        if (version := header.get("version")) != VERSION:
            raise ValueError(
                f"{path} has format version {version!r}, and this jaxra reads version {VERSION}. "
                "Open it with a newer jaxra."
            )

        def array(number: int) -> np.ndarray:
            # Reading a member whole is what checks its CRC.
            return np.load(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)

        try:
            content = decode(header["content"], array)
            return jax.device_put(content["fit"]), content["study"], content["frequencies"]
        except _DAMAGE as error:
            raise _damaged(path, error) from error


_DAMAGE: Any = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    RuntimeError,
    AttributeError,
)


def _damaged(path: str | os.PathLike, cause: object) -> ValueError:
    return ValueError(f"{path} is truncated or damaged ({cause}). Copy it or save it again.")
