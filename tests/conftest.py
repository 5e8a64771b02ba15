import matplotlib
import matplotlib.pyplot as plt
import pytest
from helpers import sample

import bnpsurv as bs

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def leukemia():
    return bs.datasets.load("leukemia")


@pytest.fixture
def veteran():
    return bs.datasets.load("veteran")


@pytest.fixture
def veteran_fit(veteran):
    return sample(bs.models.beta_process("Surv(time, status) ~ karno + age + trt", veteran))
