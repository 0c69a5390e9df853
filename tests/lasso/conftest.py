import pytest

from fastreg.solvers.lasso import problem, wide


@pytest.fixture(params=["moments", "wide", "iterative"])
def route(request, monkeypatch, backend):
    """Send every problem down one route, on each backend. The value is how closely that route solves."""
    monkeypatch.setattr(problem, "_suits_moments", lambda batch, models: request.param == "moments")
    if request.param == "iterative":
        monkeypatch.setattr(wide, "LARGEST_GRAM", 0)
        monkeypatch.setattr(wide, "_pieces", lambda problem: [slice(0, problem.batch.tasks)])
    return 3e-5 if request.param == "iterative" else 1e-9
