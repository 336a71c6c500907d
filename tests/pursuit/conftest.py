import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine


def _columns(x):
    return {f"x{place}": column for place, column in enumerate(np.transpose(x))}


@pytest.fixture(scope="session")
def columns():
    """Names the columns of a matrix x0, x1, …"""
    return _columns


@pytest.fixture(scope="session")
def bundled():
    return {"iris": load_iris(), "wine": load_wine()}
