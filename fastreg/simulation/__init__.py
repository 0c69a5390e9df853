"""Monte Carlo studies of methods: bias and variance, learning curves and comparisons."""

from fastreg.simulation.results import BiasVariance, Comparison, LearningCurve, Pointwise
from fastreg.simulation.studies import bias_variance, compare, learning_curve

__all__ = [
    "BiasVariance",
    "Comparison",
    "LearningCurve",
    "Pointwise",
    "bias_variance",
    "compare",
    "learning_curve",
]
