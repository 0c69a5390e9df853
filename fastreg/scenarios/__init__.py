"""Ways to draw training sets, for ``bias_variance``, ``learning_curve`` and ``compare``."""

from fastreg.scenarios.curve import Curve
from fastreg.scenarios.gaussian import Linear, Logistic
from fastreg.scenarios.own import Generator
from fastreg.scenarios.tabular import Bootstrap, FixedDesign
from fastreg.scenarios.targets import TestSet

__all__ = ["Bootstrap", "Curve", "FixedDesign", "Generator", "Linear", "Logistic", "TestSet"]
