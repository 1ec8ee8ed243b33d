"""A table's cells as numbers, ids or times, with errors that name the file, row and column."""

import dataclasses
import re
import warnings
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

__all__ = ["Table"]

_TRUTHS = {"true": "1", "false": "0"}
_GAPS = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
_LATEST_SECOND = 1e11  # later Unix times are in milliseconds, or finer
_SPREADSHEET_DAYS, _SPREADSHEET_1970 = (20_000, 80_000), 25_569  # the years 1954 to 2119
_MOST_CODES = 100  # more distinct numbers than this are a measurement
# Thousands that are set apart in a way that no decimal mark could be.
_GROUPED = r"^[+-]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+|(?:[ '’]\d{3})+(?:[.,]\d+)?)$"
_QUANTITY = r"[$€£]? ?[+-]?\d+(?:[.,]\d+)? ?(?:[%$€£]|[^\W\d]{1,4})?"


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns as they were read.

    Attributes:
        name: The file's name.
        cells: The columns without empty rows, indexed by row number in the file.
    """

    name: str
    cells: pd.DataFrame

    def __post_init__(self) -> None:
        if not len(self.cells):
            raise ValueError(f"{self.name} has no rows")

    def text(self, column: str) -> np.ndarray:
        """A column as it is spelt."""
        values, codes = self._distinct(column)
        return values.to_numpy(object)[codes]

    def numbers(self, column: str, gaps: bool = False) -> np.ndarray:
        """Finite numbers, written with decimal points or commas. `gaps` allows NaN for empty."""
        if pd.api.types.is_numeric_dtype(cells := self.cells[column]):
            numbers = cells.to_numpy(float, na_value=np.nan)
            valid = ~np.isinf(numbers) if gaps else np.isfinite(numbers)
            self.require(column, valid, "is not a finite number")
            return numbers
        values, codes = self._distinct(column)
        numbers = _to_numbers(values)
        self.require(column, ~values.str.endswith("%")[codes], "is in percent; write a fraction")
        valid = np.isfinite(numbers) | (gaps & values.str.lower().isin(_GAPS))
        self.require(column, valid[codes], "is not a finite number")
        commas, separated = values.str.contains(","), values.str.fullmatch(_GROUPED).any()
        grouped = values.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
        if separated or (commas.any() and (grouped[commas].all() or grouped[~commas].any())):
            self.require(
                column, ~grouped[codes], "may have a decimal mark or a thousands separator"
            )
        return numbers[codes]

    def ids(self, column: str) -> np.ndarray:
        """A column of identifiers: integers if that keeps them distinct, and otherwise text."""
        values, codes = self._distinct(column)
        self.require(column, (values != "")[codes], "is empty")
        whole = values.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)  # from a float column
        if whole.str.fullmatch(r"-?[0-9]{1,18}").all():
            integers = whole.astype(np.int64)
            if integers.nunique() == whole.nunique():
                return integers.to_numpy()[codes]
        return values.to_numpy(object)[codes]

    def values(self, column: str) -> np.ndarray:
        """A column of numbers if that is all it holds, with NaN for empty cells; or else text.

        Measurements with a unit or a stray word are refused: as text they would lose their order.
        """
        if pd.api.types.is_integer_dtype(cells := self.cells[column]) and not cells.hasnans:
            return cells.to_numpy(np.int64)
        try:
            return self.numbers(column, gaps=True)
        except ValueError as error:
            if not isinstance(cells.dtype, pd.CategoricalDtype) and self._measured(column):
                raise ValueError(
                    f"{error}, in a column of quantities; mend or empty it, or if the column holds"
                    " categories, start each with a letter"
                ) from None
        return self.text(column)

    def seconds(self, column: str) -> np.ndarray:
        """Seconds since 1970, from Unix times, a spreadsheet's days or dates; UTC unless stated."""
        if pd.api.types.is_numeric_dtype(self.cells[column]):
            seconds = self.numbers(column)
            if _SPREADSHEET_DAYS[0] < seconds.min() <= seconds.max() < _SPREADSHEET_DAYS[1]:
                return np.round((seconds - _SPREADSHEET_1970) * 86_400)
            while np.abs(seconds).max() > _LATEST_SECOND:
                seconds = seconds / 1_000
            return seconds
        values, codes = self._distinct(column)
        with warnings.catch_warnings(action="ignore"):
            spellings = {
                guess_datetime_format(values[0], dayfirst=first) for first in (False, True)
            }
        # A date that starts with its year never goes on with its day.
        usable = [*sorted(s for s in spellings if s and not s.startswith("%Y")), "ISO8601"]
        readings = [pd.to_datetime(values, format=s, utc=True, errors="coerce") for s in usable]
        best = max(readings, key=lambda dates: dates.notna().sum())
        self.require(column, best.notna()[codes], "is not a date like the others, or a Unix time")
        for other in readings:
            if other.notna().all():
                problem = "may have its day or its month first; write dates as YYYY-MM-DD"
                self.require(column, (other == best)[codes], problem)
        return (best - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()[codes]

    def require(self, column: str, valid: np.ndarray, problem: str) -> None:
        """Refuse the table at the first row that is not `valid`."""
        if not valid.all():
            self._refuse(column, int(valid.argmin()), problem)

    def _measured(self, column: str) -> bool:
        values, codes = self._distinct(column)
        like = np.isfinite(_to_numbers(values)) | values.str.fullmatch(_QUANTITY)
        fine = like.sum() > _MOST_CODES or values[like].str.contains(r"\d[.,]\d").any()
        return bool(fine and like[codes].mean() > 0.5)

    def _distinct(self, column: str) -> tuple[pd.Index, np.ndarray]:
        """A column's distinct values as text, and each row's position among them."""
        codes, values = pd.factorize(self.cells[column], use_na_sentinel=False)
        text = pd.Index(np.asarray(values, object), dtype=object).astype("string")
        return text.fillna("").str.strip().str.normalize("NFC").astype(object), codes

    def _refuse(self, column: str, row: int, problem: str) -> NoReturn:
        cell = self.cells[column].iloc[row]
        shown = "" if pd.isna(cell) else str(cell).strip()[:60]
        raise ValueError(
            f"{self.name}, row {self.cells.index[row]}, column {column}: {shown!r} {problem}"
        )


def _to_numbers(values: pd.Index) -> np.ndarray:
    plain = values.to_series().str.normalize("NFKC").str.replace("−", "-").str.lower()
    plain = plain.str.replace(
        _GROUPED, lambda match: re.sub(r"[ '’]|[.,](?=.*[.,])", "", match[0]), regex=True
    )
    plain = plain.str.replace(",", ".")
    return pd.to_numeric(plain.replace(_TRUTHS), errors="coerce").to_numpy(float)
