import numpy as np
import pytest

from covary.tracking.statespace import sweep


@pytest.fixture(params=["plain", "compiled"])
def either_body(request, monkeypatch):
    """Runs a test in plain Python and again compiled, whatever the size of its job."""
    monkeypatch.setattr(sweep, "COMPILE_FROM", np.inf if request.param == "plain" else 0)
