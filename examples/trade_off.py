"""The penalty of ridge and of the lasso trades variance for bias."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr

scenario = fr.scenarios.Linear(coef=[1.0] * 5 + [0.0] * 25, n=50, rho=0.35, snr=3)
studies = {
    "ridge": (fr.Ridge(), np.geomspace(0.1, 3000, 40)),
    "lasso": (fr.Lasso(), np.geomspace(0.003, 4, 40)),
}
figure, panels = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained", sharey=True)
for ax, (name, (model, alphas)) in zip(panels, studies.items()):
    bv = fr.bias_variance(model, scenario, grid={"alpha": alphas}, n_repeats=5000)
    print(name, bv)
    bv.plot(ax).set_title(name)
figure.savefig("trade_off.png", dpi=80)
