"""Best subset, forward stepwise, the lasso and the relaxed lasso across signal-to-noise ratios.

After Hastie, Tibshirani and Tibshirani (2020): five coefficients of 1 come first, neighbouring columns have
correlation 0.35, and each method is tuned on a validation set as large as the training set.

With p = 10 the subsets are exhaustive. With p = 100 they are heuristic: found by swaps, with no proof.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr

snrs = np.geomspace(0.05, 6, 10)
settings = [(100, 10, "exhaustive", 50, 200), (500, 100, "swap", 100, 25)]
figure, panels = plt.subplots(2, 2, figsize=(11, 7), layout="constrained", sharex=True)
for (top, bottom), (n, p, search, penalties, n_repeats) in zip(panels.T, settings):
    sizes = {"size": range(min(p, 50) + 1)}
    entrants = {
        "best subset": (fr.BestSubset(method=search, fit_intercept=False), sizes),
        "forward stepwise": (fr.BestSubset(method="forward", fit_intercept=False), sizes),
        "lasso": (fr.Lasso(fit_intercept=False), {"alpha": penalties}),
        "relaxed lasso": (
            fr.Lasso(fit_intercept=False),
            {"alpha": penalties, "relax": np.linspace(0, 1, 10)},
        ),
    }
    methods, grids = ({name: pair[part] for name, pair in entrants.items()} for part in (0, 1))
    results = []
    for snr in snrs:
        scenario = fr.scenarios.Linear(coef=np.arange(p) < 5, n=n, rho=0.35, snr=snr)
        results.append(fr.compare(methods, scenario, grids=grids, n_repeats=n_repeats))
    proven = np.mean([result.optimal[0] for result in results])
    print(f"n = {n}, p = {p}: {proven:.0%} of the chosen subsets were proven best")
    for index, name in enumerate(methods):
        label = f"{name} (heuristic)" if index == 0 and proven < 1 else name
        errors = np.array([[r.mse[index], r.mse_se[index]] / r.noise_variance[index] for r in results])
        top.errorbar(snrs, *errors.T, marker="o", markersize=3, label=label)
        bottom.errorbar(snrs, *np.array([[r.size[index], r.size_se[index]] for r in results]).T)
    top.set(title=f"n = {n}, p = {p}", ylabel="test error over the noise's variance", xscale="log")
    top.legend(frameon=False)
    bottom.axhline(5, color="0.5", linestyle=":")
    bottom.set(xlabel="signal-to-noise ratio", ylabel="non-zero coefficients")
figure.savefig("subsets_and_lasso.png", dpi=80)
