"""One small instance of every public estimator, and data that all of them can fit."""

import numpy as np
from sklearn.base import is_classifier

import fastreg as fr

ESTIMATORS = {
    type(model).__name__: model
    for model in [
        fr.LinearRegression(),
        fr.Ridge(2.0, standardize=True),
        fr.RidgeCV(cv=3),
        fr.Lasso(0.1, standardize=True),
        fr.LassoCV(alphas=8, cv=3),
        fr.ElasticNet(0.1),
        fr.ElasticNetCV(alphas=8, cv=3, l1_ratio=[0.5, 1.0]),
        fr.BestSubset(2),
        fr.BestSubsetCV(cv=3),
        fr.BayesianLinearRegression(prior_variance=1.0, noise_variance=2.0),
        fr.PolynomialRegression(2, alpha=0.5),
        fr.LogisticRegression(),
        fr.LogisticRegressionCV(Cs=4, cv=3),
        fr.ERMClassifier("logistic", solver="newton", alpha=0.05),
        fr.ERMRegressor(solver="newton", alpha=0.05),
    ]
}


def sample(model, n=60, p=4, seed=0):
    """Small whole numbers, which every dtype holds exactly, and the kind of y that ``model`` takes."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n, p)).astype(float)
    y = X[:, 0] - 0.7 * X[:, 1] + rng.standard_normal(n)
    return X, (y > 0.75).astype(int) if is_classifier(model) else y


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)
