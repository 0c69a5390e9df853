"""What a benchmark imports. The ``compare`` and ``figure`` fixtures are in conftest.py."""

from benchmarks.harness.outside import Peer
from benchmarks.harness.settings import size

__all__ = ["Peer", "size"]
