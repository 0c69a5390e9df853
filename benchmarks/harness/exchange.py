"""Pass named values to and from a peer's process: a JSON manifest, and a raw float64 file for each array."""

import json

import numpy as np
from scipy import sparse


def write(folder, name, values):
    """Write a dict of arrays, sparse matrices and JSON values."""

    def describe(key, value):
        if sparse.issparse(value):
            value = value.tocsc()
            parts = {part: describe(f"{key}.{part}", getattr(value, part)) for part in _CSC}
            return {"shape": value.shape, **parts}
        if not np.ndim(value):
            return {"value": np.asarray(value).item()}
        array = np.asarray(value)
        array.astype(np.float64, copy=False).ravel("F").tofile(folder / f"{name}.{key}")
        order = "C" if array.flags.c_contiguous else "F"
        return {"file": f"{name}.{key}", "shape": array.shape, "dtype": array.dtype.name, "order": order}

    manifest = {key: describe(key, value) for key, value in values.items()}
    (folder / f"{name}.json").write_text(json.dumps(manifest))


def read(folder, name):
    """Read what ``write`` wrote, or its twin in runner.R."""

    def load(entry):
        if "value" in entry:
            return entry["value"]
        if "indptr" in entry:
            return sparse.csc_matrix(tuple(load(entry[part]) for part in _CSC), entry["shape"])
        array = np.fromfile(folder / entry["file"]).reshape(entry["shape"], order="F")
        return np.asarray(array, entry.get("dtype"), entry.get("order"))

    return {key: load(entry) for key, entry in json.loads((folder / f"{name}.json").read_text()).items()}


_CSC = ("data", "indices", "indptr")
