"""The measure of verify-golden: wrong ports that it must fail, and right ones that it must pass."""

import pytest
from marks import marked
from ports import BY_SHAPE
from wrong_ports import FORMATS, MISTAKES_FOR_EACH_ROUTE, SEEDS, false_causes, routes_for, verdicts


@pytest.mark.slow
@pytest.mark.parametrize("seed", marked(SEEDS, default=8))
def test_no_wrong_port_passes_and_every_right_one_does(seed, tmp_path, monkeypatch):
    wrong = 0
    for verdict in verdicts(seed, tmp_path, monkeypatch):
        context = verdict.port, verdict.route, verdict.report.differences
        assert verdict.report.exit_status == (1 if verdict.port.mistake else 0), context
        if verdict.port.mistake:
            assert verdict.report.differences and not false_causes(verdict), context
            wrong += 1
    assert wrong == len(routes_for(seed)) * MISTAKES_FOR_EACH_ROUTE


def test_those_are_300_over_every_route():
    routes = [route for seed in SEEDS for route in routes_for(seed)]
    assert len(routes) * MISTAKES_FOR_EACH_ROUTE >= 300 and len(SEEDS) >= 3 * len(BY_SHAPE)
    assert {route.format for route in routes} == {None, *FORMATS}
    assert {route[1:] for route in routes} == {(False, False), (False, True), (True, False), (True, True)}
