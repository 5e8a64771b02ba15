"""The import paths that the manual shows, and the signatures of what they hold."""

import inspect
import pkgutil
import re

import pytest

import bnpsurv as bs

pytestmark = pytest.mark.quick

PUBLIC = {
    name: getattr(module, name)
    for module in (bs, bs.models, bs.diagnostics)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
}
HAND_ON_THEIR_OPTIONS = {"sample", "compare", "prior_sensitivity", "simulation_study"}


@pytest.mark.parametrize(
    "path",
    [
        "bnpsurv.core.cox:CoxFit",
        "bnpsurv.core.datasets:load",
        "bnpsurv.core.estimators:StepEstimate",
        "bnpsurv.core.turnbull:TurnbullEstimate",
        "bnpsurv.diagnostics.imputations:DirichletMixture",
        "bnpsurv.diagnostics.report:Report",
        "bnpsurv.models.processes:BetaProcess",
        "bnpsurv.samplers:PolyaTreeStep",
        "bnpsurv.samplers:sticks_needed",
    ],
)
def test_a_released_import_path(path):
    assert pkgutil.resolve_name(path).__name__ == path.partition(":")[2]


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - HAND_ON_THEIR_OPTIONS))
def test_keywords_are_spelled_out_with_types_and_a_wrong_one_names_the_function(name):
    function = PUBLIC[name]
    assert not re.search(r"\*\*|\bAny\b", str(inspect.signature(function)))
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword"):
        function(coef_sdd=1)
