"""The three losses of the margin, and gradient descent, SGD and Newton's method on one logistic problem."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")

margins = np.linspace(-2, 3, 501)
left.plot(margins, margins <= 0, "--", color="grey", label="0-1")
left.plot(margins, np.maximum(-margins, 0), label="perceptron")
left.plot(margins, np.maximum(1 - margins, 0), label="hinge")
left.plot(margins, np.logaddexp(0, -margins), label="logistic")
left.set(xlabel="margin", ylabel="loss", title="Three stand-ins for the 0-1 loss")
left.legend(frameon=False)

rng = np.random.default_rng(0)
X = rng.normal(size=(5000, 20)) + 0.7 * rng.normal(size=(5000, 1))
y = X[:, :4] @ [1, -1, 0.5, 0.5] + rng.logistic(size=5000) > 0
models = {solver: fr.ERMClassifier("logistic", solver).fit(X, y) for solver in ("newton", "gd", "sgd")}
for solver, model in models.items():
    print(f"{solver:>6}: objective {model.history_[-1]:.10f} after {model.n_iter_} passes")
models.pop("newton").plot(models, ax=right)
right.set_title("Three solvers on one logistic problem")

figure.savefig("erm_solvers.png")
