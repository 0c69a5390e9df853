"""Subset selection by refitting every candidate with NumPy."""

from itertools import combinations

import numpy as np


class Problem:
    """Weighted least squares on groups of columns. A subset is a sorted tuple of groups."""

    def __init__(self, X, y, weights=None, fit_intercept=True, groups=None, forced=()):
        table = np.column_stack([X, y]).astype(float)
        weights = np.ones(len(table)) if weights is None else np.asarray(weights, float)
        for _ in range(2 * fit_intercept):
            table = table - np.average(table, axis=0, weights=weights)
        table = table * np.sqrt(weights)[:, None]
        lengths = np.linalg.norm(table[:, :-1], axis=0)
        table[:, :-1] /= np.where(lengths > 0, lengths, 1)
        self.root = np.linalg.qr(table, "r")
        self.total = self.root[:, -1] @ self.root[:, -1]
        self.groups = [[j] for j in range(len(lengths))] if groups is None else groups
        self.forced = tuple(forced)
        self.free = [g for g in range(len(self.groups)) if g not in self.forced]

    def columns(self, subset):
        return sorted(j for g in subset for j in self.groups[g])

    def rss(self, subset):
        return self.all_rss([subset])[0]

    def all_rss(self, subsets):
        """Project y off each subset's left singular vectors."""
        columns, out = [self.columns(subset) for subset in subsets], np.full(len(subsets), self.total)
        widths, y = np.array([len(own) for own in columns]), self.root[:, -1]
        for width in set(widths) - {0}:
            chosen = np.flatnonzero(widths == width)
            stack = self.root[:, [columns[i] for i in chosen]].transpose(1, 0, 2)
            vectors, values, _ = np.linalg.svd(stack, full_matrices=False)
            fitted = np.einsum("sij,sj->si", vectors, (y @ vectors) * (values > 1e-13))
            out[chosen] = ((y - fitted) ** 2).sum(axis=1)
        return out

    def ranked(self, size):
        """Give every subset of a size and its RSS, the best first."""
        subsets = [tuple(sorted(self.forced + c)) for c in combinations(self.free, size - len(self.forced))]
        rss = self.all_rss(subsets)
        order = np.argsort(rss, kind="stable")
        return [subsets[i] for i in order], rss[order]

    def best_rss(self, sizes):
        return np.array([self.ranked(size)[1][0] for size in sizes])

    def forward(self, last):
        path = [tuple(sorted(self.forced))]
        while len(path[-1]) < last:
            path.append(self._best([(*path[-1], g) for g in self.free if g not in path[-1]]))
        return path

    def backward(self):
        path = [tuple(range(len(self.groups)))]
        while len(path[-1]) > len(self.forced):
            path.append(self._best([set(path[-1]) - {g} for g in self.free if g in path[-1]]))
        return path[::-1]

    def best_exchange_rss(self, subset):
        inside, outside = set(self.free) & set(subset), set(self.free) - set(subset)
        return self.all_rss([set(subset) - {g} | {h} for g in inside for h in outside]).min(initial=np.inf)

    def _best(self, subsets):
        return tuple(sorted(subsets[self.all_rss(subsets).argmin()]))
