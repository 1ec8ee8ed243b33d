"""The one reader of tables: delimited text as people save it, and Parquet."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

import charset_normalizer
import pandas as pd

from bandits_jax.datasets.columns import Table
from bandits_jax.datasets.sources import check_cells

__all__ = ["Headings", "parse_parquet", "plain", "read_headerless", "read_table", "with_chosen"]

Headings = Mapping[str, Sequence[str]]
"""For each column, the headings that it may have. Case, spaces and punctuation do not count."""

_SEPARATORS = ",;\t| "
_HEADER_LINES = 100  # how far down a header may stand


def read_table(
    name: str,
    content: bytes | pd.DataFrame,
    required: Headings,
    optional: Headings,
    verbatim: Callable[[str], bool],
    header: bool = True,
) -> Table:
    """Read a table.

    The columns asked for take the names given here. Others keep their headings, if they have
    one of their own.

    Args:
        name: The file's name, for messages.
        content: The file's bytes, or a frame.
        required: The columns that must be there.
        optional: The columns that may be absent.
        verbatim: Whether the column of a given name holds ids, which must not be read as numbers.
        header: Whether there is one. If not, the headings are 0, 1 and so on.
    """
    content = parse_parquet(name, content)
    if isinstance(content, pd.DataFrame):
        frame = content.reset_index(drop=not any(content.index.names))
        headings = frame.columns if header else range(frame.shape[1])
        found = _match(name, list(map(str, headings)), required, optional)
        return _table(name, frame, found, first_row=1)

    text = _decode(name, content)
    row, separator, cells = _find_header(name, text, required if header else {})
    if not header:
        row, cells = row - 1, list(map(str, range(len(cells))))
    found = _match(name, cells, required, optional)
    ids = [position for column, position in found.items() if verbatim(column)]
    frame = _parse(name, text, separator, len(cells), ids, row + 1, csv.QUOTE_MINIMAL)
    return _table(name, frame, found, first_row=row + 2)


def parse_parquet(name: str, content: bytes | pd.DataFrame) -> bytes | pd.DataFrame:
    """A frame in place of a Parquet file's bytes; anything else as it is."""
    if not (isinstance(content, bytes) and content.startswith(b"PAR1")):
        return content
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        metadata = pq.read_metadata(io.BytesIO(content))
        check_cells(name, metadata.num_rows, metadata.num_columns)
        return pd.read_parquet(io.BytesIO(content))
    except (OSError, pa.ArrowException) as error:
        raise ValueError(f"{name} is not valid Parquet: {error}") from None


def read_headerless(name: str, content: bytes, separator: str, columns: Sequence[str]) -> Table:
    """Read a file in MovieLens's own style, with no header and no quoting.

    Its first columns take the names in `columns`, and any others are numbered.
    """
    # pandas parses one-character separators twenty times as fast as longer ones.
    text = _decode(name, content).replace(separator, "\x1f")
    width = text.lstrip().partition("\n")[0].count("\x1f") + 1
    if width < len(columns):
        raise ValueError(f"{name} should hold {separator.join(columns)!r} in each row")
    names = [*columns, *map(str, range(len(columns), width))]
    frame = _parse(name, text, "\x1f", width, [], 0, csv.QUOTE_NONE)
    return _table(name, frame, {column: at for at, column in enumerate(names)}, first_row=1)


def with_chosen(
    required: Headings, optional: Headings, chosen: Mapping[str, str] | None
) -> tuple[Headings, Headings]:
    """The columns to look for, once the user has given some headings. Those become required."""
    chosen, known = chosen or {}, [*required, *optional]
    if strange := [column for column in chosen if column not in known]:
        raise ValueError(f"unknown column {strange[0]!r}; choose from {', '.join(known)}")
    named = {column: (heading,) for column, heading in chosen.items()}
    return {**required, **named}, {k: v for k, v in optional.items() if k not in chosen}


def plain(heading: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _decode(name: str, content: bytes) -> str:
    match = charset_normalizer.from_bytes(
        content, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if match is None or content.startswith(b"PK\x03\x04"):
        raise ValueError(f"{name} is not a text table; save it as CSV, TSV or Parquet")
    return str(match)


def _find_header(name: str, text: str, required: Headings) -> tuple[int, str, list[str]]:
    """The row, the separator and the cells that name most of the required columns."""
    wanted = [set(map(plain, headings)) for headings in required.values()]
    lines = list(islice(io.StringIO(text[:1_000_000], newline=None), _HEADER_LINES))
    candidates = [
        (
            row,
            separator,
            next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)),
        )
        for separator in _SEPARATORS
        for row, line in enumerate(lines)
        if line.strip()
    ]
    if not candidates:
        raise ValueError(f"{name} is empty")

    def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool]:
        cells = set(map(plain, candidate[2]))
        return sum(bool(cells & headings) for headings in wanted), len(cells) > 1

    return max(candidates, key=fit)


def _match(name: str, header: list[str], required: Headings, optional: Headings) -> dict[str, int]:
    """The name and the position of each column to keep."""
    found, cells = {}, list(map(plain, header))
    for column, headings in {**required, **optional}.items():
        wanted = set(map(plain, headings))
        at = [i for i, cell in enumerate(cells) if cell in wanted]
        if len(at) == 1:
            found[column] = at[0]
        elif at or column in required:
            problem = f"several {column} columns" if at else f"no {column} column"
            listed = ", ".join(repr(cell[:40]) for cell in header[:30])
            raise ValueError(
                f"{name} has {problem} (looked for {', '.join(headings)}); its columns are"
                f" {listed}. Name the right one with --column {column}=HEADING, or in Python"
                f" with columns={{{column!r}: HEADING}}"
            )
    taken, seen = set(found.values()), Counter([*required, *optional])
    for position, heading in enumerate(map(str.strip, header)):
        if position not in taken and not re.fullmatch(r"(Unnamed: \d+)?", heading):
            seen[heading] += 1
            found[heading if seen[heading] == 1 else f"{heading} #{seen[heading]}"] = position
    return found


def _parse(
    name: str, text: str, separator: str, width: int, ids: list[int], skip: int, quoting: int
) -> pd.DataFrame:
    # One spare column catches rows that an unquoted separator has shifted.
    spare = width
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=separator,
                names=range(width + 1),
                index_col=False,
                skiprows=skip,
                dtype=dict.fromkeys(ids, object),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                quoting=quoting,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(f"{name} is not a regular table: {str(error).strip()}") from None
    if (overlong := frame[spare].notna()).any():
        raise ValueError(f"{name}, row {overlong.argmax() + skip + 1}: more than {width} cells")
    return frame


def _table(name: str, frame: pd.DataFrame, found: dict[str, int], first_row: int) -> Table:
    cells = frame.iloc[:, list(found.values())].set_axis(list(found), axis=1)
    cells.index = pd.RangeIndex(first_row, first_row + len(cells))
    return Table(name, cells.dropna(how="all"))
