"""``python -m fastreg``, on a table as people and spreadsheets save it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import linear_model

import fastreg as fr
from fastreg.__main__ import main


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=40), "site": rng.choice(["east", "west"], 40)})
    frame["response"] = 2 * frame["dose"] + (frame["site"] == "west") + rng.normal(size=40)
    return frame.round(2)


TABLE = table()
TEXT = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Run the command on some text or bytes, without drawing, and give what it prints."""
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: None)

    def run(content, *options):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        main([str(tmp_path / "t.csv"), "response", *options])
        return capsys.readouterr().out

    return run


def test_without_arguments_it_models_the_diabetes_set_and_saves_the_plot(tmp_path):
    command = [sys.executable, "-m", "fastreg", "--plot", tmp_path / "out.png"]
    output = subprocess.check_output(command, cwd=Path(fr.__file__).parents[1], encoding="utf-8")
    assert "442 rows" in output
    assert 2800 < float(re.search(r"nested CV\): (\S+)", output)[1]) < 3200
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_the_printed_model_is_the_lasso_at_the_printed_penalty(run):
    output = run(TEXT)
    X = np.c_[TABLE["dose"], TABLE["site"] == "west"]
    alpha = float(re.search(r"alpha = (\S+)\.", output)[1])
    expected = linear_model.Lasso(alpha, tol=1e-12).fit(X / X.std(axis=0), TABLE["response"]).coef_
    printed = [float(re.search(rf"{name} +(\S+)", output)[1]) for name in ("dose", r"site\[west\]")]
    np.testing.assert_allclose(printed, expected / X.std(axis=0), 1e-3)


SAME = {
    "semicolons": [TEXT.replace(",", ";")],
    "tabs": [TEXT.replace(",", "\t")],
    "byte-order mark and CRLF": ["\ufeff" + TEXT.replace("\n", "\r\n")],
    "empty rows": [f"{HEADER}\n\n{BODY},,\n\n"],
    "spaces": [TEXT.replace(",", " , ")],
    "letter case": [f"{HEADER.upper()}\n{BODY}"],
    "trailing separator": [TEXT.replace("\n", ",\n")],
    "unnamed index": [TABLE.to_csv()],
    "no response": [TEXT + "1.0,east,\n"],
    "decimal comma": [TABLE.to_csv(index=False, sep=";", decimal=","), "--decimal", ","],
    "row labels": [TABLE.rename("row {}".format).to_csv(index_label="name"), "--drop", "name"],
}


@pytest.mark.parametrize("name", SAME)
def test_another_way_to_save_the_table_gives_the_same_model(run, name):
    assert run(*SAME[name]).lower().endswith(run(TEXT).lower())


REFUSED = {
    "title": ("Trial results\n\n" + TEXT, "no title above it"),
    "padded title": ("Trial results,,\n" + TEXT, "no title above it"),
    "units": (f"{HEADER}\nmg,,mm\n{BODY}", "'response' must hold plain numbers, but data row 1 has 'mm'"),
    "totals": (TEXT + f"{TABLE['dose'].sum()},Total,{TABLE['response'].sum()}\n", "totals"),
    "decimal comma": (TABLE.to_csv(index=False, sep=";", decimal=","), "--decimal"),
    "a field too many": (TEXT + "1,5,east,2\n", "as many fields"),
    "a field too many in every row": (f"{HEADER}\n{BODY.replace('.', ',')}", "as many fields"),
    "missing value": (TEXT + "1.0,east,\n,east,2\n", "missing in data row 42, column 'dose'"),
    "dirty number": (TEXT + "?,east,2\n", r"'dose' holds numbers as text, such as '\?' in data row 41"),
    "mixed case": (TEXT + "1,East,2\n", "both 'east' and 'East'"),
    "row labels": (SAME["row labels"][0], "'name' looks like row labels.*--drop"),
    "target twice": (TABLE[[*TABLE, "response"]].to_csv(index=False), "twice"),
    "no target": (TEXT.replace("response", "responce"), "Did you mean 'responce'"),
    "UTF-16": (TEXT.encode("utf-16"), "UTF-8"),
    "header alone": (HEADER, "no rows"),
    "empty": ("", "header"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_ambiguous_table_gets_a_message_that_names_the_cause(run, name):
    with pytest.raises(SystemExit, match=REFUSED[name][1]):
        run(REFUSED[name][0])


def test_columns_can_be_forced_and_declared_factors(run):
    output = run(
        TABLE.assign(batch=np.arange(40) % 3).to_csv(index=False), "--factor", "batch", "--include", "batch"
    )
    assert re.findall(r"batch\S+", output) == ["batch[1]", "batch[2]"]
