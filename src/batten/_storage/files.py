"""The file: a .npz of plain arrays, one of which is a JSON header."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 1


def checksum(model: Any, arrays: Mapping[str, Any]) -> int:
    """Ties the header to the arrays. The zip file's own checks cover each part only by itself."""
    total = zlib.crc32(json.dumps(model).encode())
    for name in sorted(arrays.keys() - {"header"}):
        array = arrays[name]
        total = zlib.crc32(f"{name}{array.dtype.str}{array.shape}".encode(), total)
        total = zlib.crc32(array.ravel().view(np.uint8), total)
    return total


def save(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, a basis or a `Spline` to a file, which later releases will open too.

    The file is replaced in one step, so a failure leaves any earlier one whole.

    Parameters
    ----------
    fit
        It is saved whole, but for two kinds of code. The functions of a `FunctionBasis` must be
        passed to `load`, and a splitter given as `cv` must be set again before a refit.
    path : str or path
        Used as it is; ``.npz`` is the usual ending.
    """
    from .. import __version__
    from .encoding import Writer

    writer = Writer()
    header = {"batten_format": FORMAT, "written_by": __version__, "model": writer.write_root(fit)}
    header["checksum"] = checksum(header["model"], writer.arrays)
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    }
    path = Path(path).resolve()
    draft = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            np.savez(file, **arrays, **writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(
    path: str | os.PathLike[str],
    functions: Sequence[Callable[..., Any]] | Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """Read what `save` wrote. Nothing in the file is run as code, and all of it is checked.

    Parameters
    ----------
    path : str or path
        The file.
    functions : sequence or mapping of callable, optional
        Those of any `FunctionBasis`, followed by its derivatives: in order, or by name.

    Returns
    -------
    The model, basis or spline.
    """
    from .encoding import FunctionsNeeded, Reader

    with open(path, "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as contents:
                header = json.loads(contents["header"].tobytes())
                version = header["batten_format"]
                if version == FORMAT:
                    arrays = dict(contents)
                    if header["checksum"] != checksum(header["model"], arrays):
                        raise ValueError("its parts are inconsistent with its checksum")
                    return Reader(arrays, functions).read_root(header["model"])
                newer = version > FORMAT
        except (FunctionsNeeded, ImportError):
            raise
        except Exception as error:  # zip, NumPy and JSON each have their own ways to fail
            reason = (
                "it is not a .npz file"
                if "pickle" in str(error)
                else str(error) or type(error).__name__
            )
            raise ValueError(f"{path} is damaged, or was not saved by batten: {reason}") from error
    advice = "Upgrade batten to open it" if newer else "It is damaged"
    raise ValueError(
        f"{path} has format {version}, but this release reads up to {FORMAT}. {advice}"
    )
