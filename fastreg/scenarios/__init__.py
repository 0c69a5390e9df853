"""Ways to draw training sets, for ``bias_variance``, ``learning_curve`` and ``compare``."""

from fastreg.scenarios.base import Generator, TestSet
from fastreg.scenarios.curve import Curve
from fastreg.scenarios.gaussian import Linear, Logistic
from fastreg.scenarios.tabular import Bootstrap, FixedDesign

__all__ = ["Bootstrap", "Curve", "FixedDesign", "Generator", "Linear", "Logistic", "TestSet"]
