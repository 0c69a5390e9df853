"""The error of minimum-norm least squares peaks where the rows are as many as the parameters."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr

p, noise_sd = 30, 0.5
scenario = fr.scenarios.Linear(coef=np.full(p, p**-0.5), n=p, noise_sd=noise_sd)
sizes = [*range(2, 26, 3), *range(26, 35), 37, 40, 45, 50, 60, 75, 90]
curve = fr.learning_curve(fr.LinearRegression(fit_intercept=False), scenario, sizes, n_repeats=1000)
ridge = fr.learning_curve(fr.Ridge(p * noise_sd**2, fit_intercept=False), scenario, sizes, n_repeats=1000)
exact = fr.theory.least_squares(sizes, p, noise_sd, signal=scenario.signal, fit_intercept=False)
print(curve)

figure, ax = plt.subplots(figsize=(8, 5), layout="constrained")
curve.plot(ax)
ax.plot(sizes, exact.mse, "o", color="black", markerfacecolor="none", label="closed form")
ax.plot(sizes, ridge.mse, color="C4", label="test error of well-tuned ridge")
ax.set(xscale="linear", ylim=(0.01, 300), title=f"Double descent with p = {p}")
ax.legend(frameon=False, fontsize="small")
figure.savefig("double_descent.png", dpi=80)
