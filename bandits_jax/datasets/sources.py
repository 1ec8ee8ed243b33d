"""From a data set's name, a folder, a zip or a file to the bytes that hold its ratings."""

import contextlib
import gzip
import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from bandits_jax.datasets.cache import cache_folder

__all__ = ["Source", "check_cells", "open_source", "open_table"]

_SERVER = "https://files.grouplens.org/datasets/movielens"
_SHA256 = {
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
}
_MOST_BYTES = 2**30
_MOST_CELLS = 10**9
# MovieLens's own files: the ratings, and the users and titles beside them.
_COMPANIONS = {"ratings.dat": ("users.dat", "movies.dat"), "u.data": ("u.user", "u.item")}
_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")


class Source(NamedTuple):
    """The contents of a ratings file, and of the files that go with it.

    Attributes:
        name: The source as the user gave it.
        file: The ratings file's own name.
    """

    name: str
    file: str
    ratings: bytes
    users: bytes = b""
    titles: bytes = b""

    def digest(self) -> str:
        """A hash of the contents, wherever they came from."""
        parts = (hashlib.sha256(part).digest() for part in (self.ratings, self.users, self.titles))
        return hashlib.sha256(b"".join(parts)).hexdigest()


def open_source(data: Any) -> Source:
    """Read "ml-1m" or "ml-100k" (downloaded once), a folder, a zip, a file or a DataFrame."""
    if hasattr(data, "to_csv"):
        return Source("a DataFrame", "the DataFrame", data.to_csv().encode())
    name = str(data)
    path = Path(data).expanduser()
    if not path.exists():
        if not (isinstance(data, str) and name.lower() in _SHA256):
            raise FileNotFoundError(
                f"{name} does not exist; give a folder, a zip, a ratings table, ml-1m or ml-100k"
            )
        path = _download(name.lower())
    if _is_parquet_folder(path):
        return Source(name, path.name, open_table(path)[1].to_parquet())
    with _unpacking(name):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                return _gather(name, _ratings_file(name, zipfile.Path(archive)))
        return _gather(name, _ratings_file(name, path) if path.is_dir() else path)


def open_table(data: Any) -> tuple[str, Any]:
    """A name, and what `read_table` takes, for a file, a folder of Parquet files or a DataFrame."""
    if hasattr(data, "to_csv"):
        return "the DataFrame", data
    path = Path(data).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{data} does not exist")
    if not path.is_dir():
        with _unpacking(str(data)):
            return path.name, _read(path)
    if not _is_parquet_folder(path):
        raise ValueError(f"{data} is not a folder of Parquet files; name the table's own file")

    import pyarrow as pa
    import pyarrow.dataset

    files = sorted(map(str, _parts(path)))
    _check_bytes(data, sum(Path(file).stat().st_size for file in files))
    options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(path)}
    try:
        # By default the first part's columns would stand for all.
        parts = pyarrow.dataset.dataset(files, **options)
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        check_cells(data, parts.count_rows(), len(schema))
        return path.name, pyarrow.dataset.dataset(files, schema, **options).to_table().to_pandas()
    except pa.ArrowException as error:
        raise ValueError(f"{data} is not one valid Parquet table: {error}") from None


def _parts(folder: Path) -> list[Path]:
    """The Parquet files in a folder and its partitions, without a writer's hidden drafts."""
    below = (part for child in folder.glob("*=*") if child.is_dir() for part in _parts(child))
    return [*(part for part in folder.glob("[!._]*.parquet") if part.is_file()), *below]


def _is_parquet_folder(path: Path) -> bool:
    return path.is_dir() and bool(_parts(path)) and not any(path.glob("ratings.*"))


@contextlib.contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, RuntimeError) as error:
        raise ValueError(f"cannot unpack {name}: {error}") from None


def _download(name: str) -> Path:
    import pooch

    url = f"{_SERVER}/{name}.zip"
    try:
        return Path(pooch.retrieve(url, _SHA256[name], f"{name}.zip", cache_folder() / "downloads"))
    except (OSError, ValueError) as error:
        raise OSError(
            f"could not download {url}: {error}\nFetch it another way, and pass the zip's path"
            " with --data PATH, or data=PATH in Python."
        ) from None


def _ratings_file(name: str, folder: Any) -> Any:
    """The one ratings file in a folder or a zip, or else one level further down."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__"))]
    below = (entry for child in entries if child.is_dir() for entry in child.iterdir())
    for level in (entries, below):
        files = {entry: entry.name.lower() for entry in level if entry.is_file()}
        tables = [entry for entry, file in files.items() if file.endswith(_TABLE_SUFFIXES)]
        found = (
            [entry for entry, file in files.items() if file in _COMPANIONS]
            or [entry for entry in tables if files[entry].startswith("ratings.")]
            or tables
        )
        if len(found) > 1:
            choices = ", ".join(sorted(f"{entry.parent.name}/{entry.name}" for entry in found)[:5])
            raise ValueError(f"{name} holds several tables ({choices}); name the one of ratings")
        if found:
            return found[0]
    raise FileNotFoundError(f"{name} holds no ratings.dat, u.data, or CSV, TSV or Parquet table")


def _gather(name: str, ratings: Any) -> Source:
    beside = [ratings.parent / file for file in _COMPANIONS.get(ratings.name.lower(), ())]
    extras = [_read(file) if file.exists() else b"" for file in beside]
    return Source(name, ratings.name, _read(ratings), *extras)


def _read(file: Any) -> bytes:
    stream: IO[bytes]
    _check_bytes(file.name, file.stat().st_size if isinstance(file, Path) else 0)
    with file.open("rb") as stream:
        packed = file.name.lower().endswith(".gz")
        read = (gzip.GzipFile(fileobj=stream) if packed else stream).read
        # In pieces, because one call would reserve the whole limit's worth of memory.
        content = b"".join(islice(iter(lambda: read(2**24), b""), 1 + _MOST_BYTES // 2**24))
    _check_bytes(file.name, len(content))
    return content


def _check_bytes(name: Any, size: int) -> None:
    if size > _MOST_BYTES:
        raise ValueError(
            f"{name} holds more than the limit of {_MOST_BYTES:,} bytes; save it as Parquet, or"
            " with only the columns that you need"
        )


def check_cells(name: Any, rows: int, columns: int) -> None:
    """Refuse a table that is small on disk, but would not be in memory."""
    if rows * columns > _MOST_CELLS:
        raise ValueError(f"{name} has {rows * columns:,} cells; the limit is {_MOST_CELLS:,}")
