"""Underfitting and overfitting by degree, and three cures: more data, a tuned degree, a penalty."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr

rng = np.random.default_rng(1)


def truth(x):
    return np.sin(2 * np.pi * x[:, 0])


def sample(n):
    x = (np.arange(n) + rng.uniform(size=n))[:, None] / n
    return x, truth(x) + 0.3 * rng.normal(size=n)


def draw(ax, title, model, x, y):
    grid = np.linspace(0, 1, 400)[:, None]
    ax.plot(grid, truth(grid), "--", color="0.5", label="truth")
    ax.scatter(x, y, s=300 / len(y) + 3, color="black", label="training rows")
    ax.plot(grid, model.predict(grid), color="C3", label="fit")
    ax.set(title=title, ylim=(-2, 2), xlabel="x")


few, many, test = sample(15), sample(300), sample(5000)
figure, axes = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
draw(axes[0, 0], "Underfit: degree 1", fr.PolynomialRegression(1).fit(*few), *few)
draw(axes[0, 1], "Overfit: degree 12", fr.PolynomialRegression(12).fit(*few), *few)
axes[0, 0].legend()

models = [fr.PolynomialRegression(degree).fit(*few) for degree in range(13)]
for label, (x, y) in {"training": few, "test": test}.items():
    axes[0, 2].semilogy([np.mean((model.predict(x) - y) ** 2) for model in models], "o-", label=label)
axes[0, 2].set(title="Mean squared error", xlabel="degree")
axes[0, 2].legend()

draw(axes[1, 0], "More data: degree 12 on 300 rows", fr.PolynomialRegression(12).fit(*many), *many)
tuned = fr.tune(fr.PolynomialRegression(), *few, grid={"degree": range(13)}, cv="loo")
draw(axes[1, 1], f"A tuned degree: {tuned.best_params['degree']}", tuned.model, *few)
textbook = fr.PolynomialRegression(12, penalty="powers")
tuned = fr.tune(textbook, *few, grid={"alpha": np.geomspace(1e-8, 10, 40)}, cv="loo")
draw(axes[1, 2], f"A penalty: degree 12, alpha = {tuned.best_params['alpha']:.1g}", tuned.model, *few)
figure.savefig("overfitting.png", dpi=80)
