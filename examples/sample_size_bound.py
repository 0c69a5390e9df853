"""Check the sample-size bound for a finite class: ERM over the classifiers sign(w @ x), w in {-1, 0, 1}^d."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr

d, delta, rng = 6, 0.05, np.random.default_rng(0)
inputs = np.array(list(product([-1, 1], repeat=d)))  # all equally likely
weights = np.array(list(product([-1, 0, 1], repeat=d)))
wrong = ((weights @ inputs.T > 0) != (inputs @ [1, -1, 1, 1, 0, 0] > 0)).astype(float)
risk = wrong.mean(axis=1)

sizes, worst, gaps = [5, 10, 20, 40, 80, 160], [], []
for n in sizes:
    training = rng.multinomial(n, np.full(len(inputs), 1 / len(inputs)), 2000) @ wrong.T / n
    worst.append(np.quantile(np.where(training == 0, risk, 0).max(axis=1), 1 - delta))
    gaps.append(np.quantile(np.abs(training - risk).max(axis=1), 1 - delta))

figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
claims = [
    (fr.theory.realisable_bound, worst, "error of the worst w that fits the sample"),
    (fr.theory.agnostic_bound, gaps, "largest gap between training and true error"),
]
for ax, (bound, observed, title) in zip(panels, claims):
    allowed = [bound(n=n, delta=delta, d=d, values=3) for n in sizes]
    print(f"{bound.__name__} holds at every n: {all(np.less_equal(observed, allowed))}")
    ax.semilogx(sizes, allowed, "k--", label=bound.__name__)
    ax.semilogx(sizes, observed, "o-", label="95th percentile of 2000 samples")
    ax.set(title=title, xlabel="n", ylim=(0, 1))
    ax.legend(frameon=False)
figure.savefig("sample_size_bound.png", dpi=80)
