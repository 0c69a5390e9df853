"""Cross-validate a lasso on a Parquet file and on a CSV file, holding one chunk of rows at a time.

The files are simulated, in a temporary folder. Raise BATCHES to make them as large as you like: the memory
in use stays the same.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

import fastreg as fr

BATCHES, ROWS = 40, 10_000
TRUTH = {f"sensor{j}": 0.0 for j in range(20)} | {"sensor2": 1.0, "sensor7": -0.5, "sensor11": 0.1}


def write(folder):
    rng, schema = np.random.default_rng(0), pa.schema((name, pa.float64()) for name in [*TRUTH, "load"])
    with (
        parquet.ParquetWriter(folder / "readings.parquet", schema, use_dictionary=False) as binary,
        csv.CSVWriter(folder / "readings.csv", schema) as text,
    ):
        for _ in range(BATCHES):
            X = rng.normal(size=(ROWS, len(TRUTH)))
            y = X @ list(TRUTH.values()) + rng.normal(size=ROWS)
            batch = pa.record_batch([*X.T.round(6), y.round(6)], schema=schema)
            binary.write(batch)
            text.write(batch)


def parquet_chunks(file):
    with parquet.ParquetFile(file, pre_buffer=False) as reader:
        for batch in reader.iter_batches(ROWS):
            yield batch.drop_columns("load"), batch["load"]


def csv_chunks(file):
    with pd.read_csv(file, chunksize=7_000) as reader:
        for frame in reader:
            yield frame.drop(columns="load"), frame["load"]


with TemporaryDirectory() as name:
    folder = Path(name)
    write(folder)
    moments = fr.Moments.from_chunks(parquet_chunks(folder / "readings.parquet"), folds=10)
    megabytes = (folder / "readings.parquet").stat().st_size / 1e6
    print(f"{moments} from {megabytes:.0f} MB of Parquet")
    print(f"Arrow held at most {pa.default_memory_pool().max_memory() / 1e6:.0f} MB.")
    from_text = fr.Moments.from_chunks(csv_chunks(folder / "readings.csv"), folds=10)

# The files are gone. Every fit from here on takes milliseconds.
tuned = fr.tune(fr.Lasso(), moments, rule="1se")
print(tuned)
print(tuned.model.to_frame().query("coef != 0"))
difference = abs(fr.tune(fr.Lasso(), from_text).fold_errors - tuned.fold_errors).max()
print(f"The CSV file, cut into other chunks, gives the same fold errors to {difference:.0e}.")

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
tuned.plot(axes[0]).set_title(f"10-fold cross-validation of {moments.n:,} rows")
fr.lasso_path(moments).plot(axes[1]).set_title("The path, from the same pass")
figure.savefig("large_files.png", dpi=80)
