import numpy as np
import pytest

from covary.kernels.loops import LINEAR


@pytest.fixture(params=["plain", "compiled"])
def either_body(request, monkeypatch):
    """Runs a test in plain Python and again compiled, whatever the size of its job."""
    monkeypatch.setattr(LINEAR, "limit", np.inf if request.param == "plain" else 0)
