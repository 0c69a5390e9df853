"""A quadratic truth fitted by degrees 1, 2 and 5. More data removes variance, and leaves bias as it was."""

import matplotlib.pyplot as plt

import fastreg as fr

degrees = [1, 2, 5]
figure, panels = plt.subplots(2, 3, figsize=(11, 6.5), layout="constrained", sharex=True)
for row, n in zip(panels, [15, 300]):
    scenario = fr.scenarios.Curve(lambda x: 2 * x**2 + 0.5 * x, n=n, noise_sd=0.5, low=-1.0, high=1.0)
    bv = fr.bias_variance(fr.PolynomialRegression(), scenario, grid={"degree": degrees}, n_repeats=10_000)
    print(f"n = {n}", bv.to_frame()[["degree", "bias2", "variance", "median", "dominated"]], sep="\n")
    for index, (ax, degree) in enumerate(zip(row, degrees)):
        bv.plot_fits(ax, degree=degree)
        terms = f"bias² {max(bv.bias2[index], 0):.3f}, variance {bv.variance[index]:.3f}"
        ax.set(title=f"degree {degree}, n = {n}\n{terms}", ylim=(-1.2, 3.4))
figure.savefig("polynomial_fits.png", dpi=80)
