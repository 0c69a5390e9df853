"""Find the best subset of every size among correlated columns, and see where forward selection misses it."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr

rng = np.random.default_rng(3)
n, p = 120, 24
X = rng.normal(size=(n, 1)) + 0.4 * rng.normal(size=(n, p))
signal = X[:, :6] @ np.tile([2.0, -2.0], 3)
X[:, 6:10] = signal[:, None] + 2.5 * rng.normal(size=(n, 4))  # decoys, which forward selection takes first
y = signal + 0.7 * rng.normal(size=n)

path = fr.subset_path(X, y, max_size=16, n_best=10)
forward = fr.subset_path(X, y, max_size=16, method="forward")
print(path, forward, sep="\n")
print("BIC chooses the columns", path.select("bic").support)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
left.plot(forward.sizes, forward.rss, "--", color="C3", linewidth=1, label="forward selection")
path.plot_error(ax=left)
path.plot_subsets(ax=right)
figure.savefig("best_subset.png", dpi=80)
