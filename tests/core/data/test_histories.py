"""Reading transitions and repeated events."""

import numpy as np
import pandas as pd
import pytest
from helpers import ILLNESS, MOVES, intake

import bnpsurv as bs

pytestmark = pytest.mark.quick

REPEATS = "Surv(start, stop, event) ~ rx"


def changed(row, **values):
    frame = pd.DataFrame(ILLNESS).astype({"tstart": float})
    frame.loc[row, list(values)] = list(values.values())
    return frame


def test_states_run_from_the_start_to_those_that_nobody_leaves():
    for frame in (pd.DataFrame(ILLNESS), pd.DataFrame(ILLNESS)[::-1]):
        outcome = intake(MOVES, frame, subject="id").outcome
        assert outcome.states.names == ("well", "ill", "dead")
        assert outcome.causes == ("well → ill", "well → dead", "ill → dead")
        assert outcome.events_by_cause.tolist() == [3, 2, 2]


def test_other_codings_of_the_states_give_the_same_moves():
    frame, codes = pd.DataFrame(ILLNESS), {"well": 1, "ill": 2, "dead": 3}
    plain, stays = intake(MOVES, frame).outcome, frame["state"] == frame["next_state"]
    numbered = frame.assign(
        state=frame["state"].map(codes), next_state=frame["next_state"].map(codes) * ~stays * 1.0
    )
    factors = frame.astype({"state": "category", "next_state": "category"})
    for formula, other in ((MOVES.replace(")", ", censored=0)"), numbered), (MOVES, factors)):
        found = intake(formula, other, subject="id").outcome
        assert found.states.moves == plain.states.moves
        np.testing.assert_array_equal([found.status, found.state], [plain.status, plain.state])
    with pytest.warns(bs.DataWarning, match="Every row ends in a move.*censored="):
        intake(MOVES, numbered)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (changed(6, tstart=1.5), r"overlap.*position 6.*id = 4.*successive periods"),
        (changed(6, tstop=2), r"for a move in.*id = 4.*a little earlier"),
        (changed(6, state="well"), r"does not follow.*id = 4.*'ill' at 2.*'well'.*add the row"),
        (changed(4, id=1, tstart=2, tstop=3), r"does not follow.*id = 1.*ends in 'dead'"),
        (changed(7, next_state="Censored"), "censored='Censored'"),
        (changed([1, 3, 6], state="Ill"), "differ only in"),
        (changed(7, next_state=None), "no value.*give it the value of 'state'"),
        (pd.DataFrame(ILLNESS).assign(next_state=ILLNESS["state"]), "0 different moves"),
    ],
)
def test_rows_that_make_no_history_are_refused_by_subject(frame, message):
    with pytest.raises(ValueError, match=message):
        bs.models.beta_process(MOVES, frame, subject="id", missing="drop")


def test_too_many_states_a_state_among_the_terms_and_a_model_without_states():
    count = np.arange(100_000)
    with pytest.raises(ValueError, match="the limit is 20 moves"):
        intake(
            MOVES, {"tstart": count, "tstop": count + 1, "state": count, "next_state": count + 1}
        )
    with pytest.raises(ValueError, match="own baseline and coefficients already"):
        intake(f"{MOVES} ~ strata(state)", ILLNESS)
    with pytest.raises(ValueError, match=r"does not support Transition.*smooth_hazard"):
        bs.models.observable_dirichlet(MOVES, ILLNESS)


def test_a_clock_that_restarts_and_a_stray_row_after_a_death():
    with pytest.raises(ValueError, match=r"Every row starts at 0.*one clock"):
        intake(MOVES, pd.DataFrame(ILLNESS).assign(tstart=0))
    frame = bs.datasets.load("bladder").assign(cause=lambda d: d["event"] * (1 + (d["enum"] == 4)))
    stray = frame[frame["cause"] == 2].tail(1).assign(start=lambda d: d["stop"], stop=99, cause=0)
    assert intake("CompetingRisks(start, stop, cause)", frame, subject="id").repeated == [0]
    with pytest.raises(ValueError, match=rf"cause 2, all but 1 end.*id = {stray['id'].item()}"):
        intake("CompetingRisks(start, stop, cause)", pd.concat([frame, stray]), subject="id")


def test_a_state_that_nobody_is_seen_to_leave_is_pointed_out():
    with pytest.warns(bs.DataWarning, match="Nobody is seen to leave 'ill'"):
        bs.models.beta_process(MOVES, changed([1, 6], next_state="ill"), subject="id")


@pytest.mark.parametrize("factory", [bs.models.beta_process, bs.models.smooth_hazard])
@pytest.mark.parametrize("term", ["", "+ frailty(size)"])
def test_repeated_events_need_a_frailty_of_the_subject_or_the_bootstrap(factory, term):
    with pytest.raises(ValueError, match=r"frailty\(id\).*bayesian_bootstrap"):
        factory(REPEATS + term, bs.datasets.load("bladder"), subject="id")


def test_a_frailty_or_a_cluster_of_successive_rows_is_the_subject():
    bladder = bs.datasets.load("bladder")
    for term in ("frailty(id)", "cluster(id)"):
        assert intake(f"{REPEATS} + {term}", bladder).subject_counts.sum() == 85
    assert intake(f"{REPEATS} + cluster(size)", bladder).subject_counts.sum() == 178


def test_the_classical_estimate_by_hand():
    found = bs.diagnostics.aalen_johansen(MOVES, ILLNESS, subject="id")
    by_hand = [[1, 0, 0], [1 / 2, 1 / 3, 1 / 6], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 6, 5 / 6]]
    np.testing.assert_allclose(found([0.5, 1, 2, 3])[0], by_hand, atol=1e-15)
    assert found.table.query("state == 'ill'")["at_risk"].tolist() == [0, 0, 2, 2]
    later = bs.diagnostics.aalen_johansen(MOVES, ILLNESS, given=2, state="ill")
    np.testing.assert_allclose(later(3).values.ravel(), [0, 1 / 2, 1 / 2], atol=1e-15)


def test_the_table_of_transitions():
    table = bs.transition_table(bs.models.beta_process(MOVES, ILLNESS, subject="id"))
    assert table.columns.tolist() == ["ill", "dead", "censored", "time at risk"]
    assert table.T.to_dict("list") == {"well": [3, 2, 1, 10], "ill": [0, 2, 1, 5]}
