"""``python -m fastreg [CSV TARGET]``: cross-validate a lasso, print the model and its error, and plot it."""

import argparse
import csv
import re
import sys
import unicodedata
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fastreg as fr
from fastreg.design.features import Coding, suggestion
from fastreg.design.moments import check_input

_FOLDS = 10
_SHOWN = 12  # column names in a message


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Bad input ends it with a message and status 1."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.csv is not None and options.target is None:
        parser.error("name the column to predict after the file")
    try:
        frame = _diabetes() if options.csv is None else _read(options.csv, options.decimal)
        _report(*_choose_columns(frame, options), options)
    except (OSError, TypeError, ValueError, MemoryError) as error:
        sys.exit(f"fastreg: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m fastreg",
        description="Cross-validate a lasso, print the chosen model and its held-out error, and save a plot.",
    )
    add = parser.add_argument
    add(
        "csv", nargs="?", type=Path, help="a UTF-8 table with a header (default: scikit-learn's diabetes set)"
    )
    add("target", nargs="?", help="the column to predict from all the others")
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add("--drop", **columns, help="columns to leave out, such as row labels")
    add("--include", **columns, help="columns to keep in the model unshrunk")
    add("--factor", **columns, help="columns to treat as factors whatever they hold")
    add("--decimal", default=".", choices=[".", ","], metavar="MARK", help="the decimal mark (default: .)")
    add("--plot", default="fastreg.png", type=Path, metavar="FILE", help="default: fastreg.png")
    return parser


def _diabetes() -> pd.DataFrame:
    from sklearn.datasets import load_diabetes

    return load_diabetes(as_frame=True, scaled=False).frame


def _read(path: Path, decimal: str) -> pd.DataFrame:
    """Read a table with any separator, less its empty rows and the spaces around its text."""
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                path,
                sep=None,
                engine="python",
                encoding="utf-8-sig",
                decimal=decimal,
                index_col=False,
                skipinitialspace=True,
            )
    except UnicodeError:
        raise ValueError(f"{path} isn't UTF-8 text. Save it as CSV UTF-8.") from None
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        raise ValueError(
            f"{path} must start with a header row, with no title above it, and have as many fields in every "
            f"row as in the header. ({error})"
        ) from None
    frame = frame.dropna(how="all").rename(columns=str.strip)
    if frame.empty:
        raise ValueError(f"{path} has no rows of data")
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(lambda value: value.strip() if isinstance(value, str) else value)
    return frame


def _choose_columns(frame: pd.DataFrame, options: argparse.Namespace) -> tuple[pd.DataFrame, pd.Series]:
    """Give the predictors and the target, saying what is left out."""
    target = _column(frame, options.target or "target")
    dropped = [_column(frame, name) for name in options.drop]
    for name in frame.filter(regex=r"^Unnamed: \d+$"):
        dropped.append(name)
        if frame[name].notna().any():
            print(f"Left out column {int(name.split()[1]) + 1}, which has no name.")
    if f"{target}.1" in frame and f"{target}.1" not in dropped:
        raise ValueError(f"the header seems to name {target!r} twice. Rename one, or --drop {target}.1")
    if unknown := int(frame[target].isna().sum()):
        print(f"Left out {unknown} row(s) with no {target}.")
        frame = frame[frame[target].notna()]
    y = pd.to_numeric(frame[target], errors="coerce")
    if y.isna().any():
        row = y.isna().idxmax()
        raise ValueError(
            f"column {target!r} must hold plain numbers, but data row {row + 1} has {frame[target][row]!r}. "
            "For decimal commas, pass --decimal ,"
        )
    X = frame.drop(columns=[target, *dropped])
    factors = [_column(X, name) for name in options.factor]
    _require_no_totals(frame)
    for name in X.select_dtypes(exclude=["number", "bool"]).columns.difference(factors):
        _require_one_spelling(X[name])
    return X.astype(dict.fromkeys(factors, "category")), y


def _column(frame: pd.DataFrame, name: str) -> str:
    """Find a column by its name, in any letter case."""
    found = [name] if name in frame else [known for known in frame if _folded(known) == _folded(name)]
    if len(found) != 1:
        raise ValueError(
            f"no single column is named {name!r}{suggestion(name, frame.columns) or '.'} The first row must "
            f"be the header, with no title above it, and it was read as {frame.columns[:_SHOWN].tolist()}"
        )
    return str(found[0])


def _folded(text: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def _require_no_totals(frame: pd.DataFrame) -> None:
    numbers = frame.select_dtypes("number").to_numpy(float)
    sums = np.nansum(numbers[:-1], axis=0)
    if len(numbers) > 2 and 2 * (np.isclose(numbers[-1], sums, 1e-3, 0) & (sums != 0)).sum() > len(sums):
        raise ValueError("the last row holds the totals of the rows above it. Delete it.")


def _require_one_spelling(column: pd.Series) -> None:
    spellings: dict[str, Any] = {}
    for value in column.dropna().unique():
        if (other := spellings.setdefault(_folded(value), value)) != value:
            raise ValueError(
                f"column {column.name!r} holds both {other!r} and {value!r}. Spell them alike, or pass it to "
                "--factor if they are different levels."
            )


def _report(X: pd.DataFrame, y: pd.Series, options: argparse.Namespace) -> None:
    settings: dict[str, Any] = {
        "standardize": True,
        "include": [_column(X, name) for name in options.include] or None,
    }
    try:
        tuned = fr.tune(fr.Lasso(**settings), X, y, cv=_FOLDS)
    except (TypeError, ValueError) as error:
        raise ValueError(_in_file_terms(str(error), X.index)) from None
    held = fr.assess(fr.LassoCV(cv=_FOLDS, **settings), X, y, cv=_FOLDS)
    model = tuned.model.to_frame()["coef"]
    used = model.iloc[1:][lambda coef: coef != 0]
    print(f"Lasso for {y.name} on {len(X):,} rows and {X.shape[1]:,} standardised columns.")
    print(f"{_FOLDS}-fold cross-validation chose alpha = {tuned.best_params['alpha']:.4g}.")
    print(f"{len(used)} of {len(model) - 1} coefficients are non-zero, in the units of the columns:\n")
    print(pd.concat([model.iloc[:1], used]).to_string(float_format="{:.5g}".format))
    print(f"\nHeld-out mean squared error (nested CV): {_short(held.mean_error)} ± {_short(held.std_error)}")
    print(f"Variance of {y.name}: {_short(y.var())}")
    path = fr.lasso_path(X, y, alphas=[point["alpha"] for point in tuned.params], **settings)
    scales = check_input(X, y, coding=Coding(True, include=settings["include"])).statistics.scales[0, :-1]
    _draw(tuned, replace(path, coefs=path.coefs * scales)).savefig(options.plot, dpi=120)
    print(f"Saved the plot as {options.plot}")


def _draw(tuned: Any, path: Any) -> Figure:
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    tuned.plot(left).set(title="Cross-validation", ylabel="mean squared error")
    path.plot(right).set(title="Coefficient path", ylabel="effect of one standard deviation")
    right.axvline(tuned.best_params["alpha"], color="0.4", linestyle=":", linewidth=1)
    return figure


def _short(number: float) -> str:
    return f"{float(f'{number:.4g}'):.12g}"


def _in_file_terms(message: str, rows: pd.Index) -> str:
    """Reword an error about X for someone who has a file and this command's options."""
    message = re.sub(r"in row (\d+)", lambda found: f"in data row {rows[int(found[1])] + 1}", message)
    for said, meant in [
        ("X column", "column"),
        ("X contains NaN", "a value is missing"),
        ("X contains", "the table holds"),
        ("y contains", "the target holds"),
        ("Drop it.", "Leave it out with --drop."),
        ("give it a categorical type", "pass it to --factor"),
    ]:
        message = message.replace(said, meant)
    return message


if __name__ == "__main__":
    main()
