"""Cross-validate a lasso on the diabetes data, and draw its path and its validation curve."""

from matplotlib import pyplot
from sklearn.datasets import load_diabetes

import fastreg as fr

X, y = load_diabetes(return_X_y=True, as_frame=True)
tuned = fr.tune(fr.Lasso(), X, y, cv=10, rule="1se", test_size=0.2)
print(tuned)
print(tuned.model.to_frame())

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
fr.lasso_path(X, y).plot(left)
tuned.plot(right)
figure.savefig("lasso_cv.png", dpi=80)
