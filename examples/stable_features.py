"""A study with far more features than rows, from tuning to the features that can be trusted.

The data is simulated: 120 samples of 3,000 genes, of which five affect the response.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastreg as fr

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(120, 3000))).add_prefix("gene")
truth = pd.Series({"gene10": 2.0, "gene200": -1.8, "gene750": 1.6, "gene1400": -1.4, "gene2900": 1.2})
y = X[truth.index] @ truth + rng.normal(size=len(X))

tuned = fr.tune(fr.Lasso(), X, y)
print(f"Cross-validation keeps {np.count_nonzero(tuned.model.coef_)} genes.")

error = fr.assess(fr.LassoCV(cv=10), X, y)
print(f"Held-out error {error.mean_error:.2f} ± {error.std_error:.2f}, against a variance of {y.var():.2f}.")

# Follow the path only until a half sample has picked 20 genes on average.
selected = fr.stability(tuned.model, X, y)
early = selected.up_to(20)
print(f"Stable: {early.stable(0.6)}, of which at most {early.bound(0.6):.2f} are expected to be noise.")

figure, axes = plt.subplots(1, 3, figsize=(14, 4.5), layout="constrained")
tuned.plot(axes[0]).set_title("Tuning")
axes[0].xaxis.set_inverted(True)  # the simplest model on the left, as in the next panel
selected.plot(axes[1], path=True).set_title("Along the path")
early.plot(axes[2]).set_title("Among the first 20 selected")
figure.savefig("stable_features.png", dpi=80)
