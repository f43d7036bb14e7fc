"""A node's diagnostics, on a manual clock and without ROS."""

import logging

import pytest

from hierpose_ros.nodes.common import diagnostics as diagnostics_module
from hierpose_ros.nodes.common.diagnostics import LEVEL_ERROR, LEVEL_OK, LEVEL_WARN, STARTUP_TIMEOUT_S, Diagnostics
from hierpose_ros.utils.stamps import to_nanoseconds

IDLE_REASON = "No publisher on /image."


class ManualDiagnostics(Diagnostics):
    def __init__(self):
        self.now_s = 0.0
        super().__init__("node", lambda: self.now_s)

    def report_after(self, duration_s):
        self.now_s += duration_s
        return self.build_status(lambda: IDLE_REASON)


@pytest.fixture
def diagnostics():
    return ManualDiagnostics()


@pytest.fixture
def log_messages():
    """Captured on the module's own logger, so that the configuration of its ancestors has no effect."""
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    diagnostics_module.logger.addHandler(handler)
    yield messages
    diagnostics_module.logger.removeHandler(handler)


def test_status_has_the_documented_keys(diagnostics):
    for _ in range(10):
        diagnostics.count_output(to_nanoseconds(0.05))
    diagnostics.count_dropped(3)
    status = diagnostics.report_after(2)
    assert (status.level, status.message) == (LEVEL_OK, "OK")
    values = {entry.key: entry.value for entry in status.values}
    assert values == {"rate (Hz)": "5.0", "age (s)": "0.050", "dropped": "3", "skipped": "0"}


def test_skip_reason_lasts_one_report_and_a_fault_lasts_until_cleared(diagnostics):
    diagnostics.count_skipped("Skipped.")
    diagnostics.set_fault("key", "Fault.")
    status = diagnostics.report_after(0.5)
    assert (status.level, status.message) == (LEVEL_WARN, "Skipped. Fault.")
    assert diagnostics.report_after(0.5).message == "Fault."
    diagnostics.set_fault("key", "")
    assert diagnostics.report_after(0.5).level == LEVEL_OK


def test_missing_input_is_an_error_that_is_logged_only_after_startup(diagnostics, log_messages):
    status = diagnostics.report_after(4)
    assert (status.level, status.message) == (LEVEL_ERROR, IDLE_REASON)
    assert log_messages == []
    diagnostics.report_after(STARTUP_TIMEOUT_S)
    assert log_messages == [IDLE_REASON]


def test_faults_that_differ_only_in_numbers_are_logged_once(diagnostics, log_messages):
    for fault in ("cam0 lags by 1.5 s.", "cam0 lags by 2.5 s.", "cam1 lags by 2.5 s."):
        diagnostics.set_fault("lag", fault)
        diagnostics.report_after(0.5)
    assert log_messages == ["cam0 lags by 1.5 s.", "cam1 lags by 2.5 s."]


@pytest.mark.parametrize(
    ("age_s", "uses_sim_time", "has_clock", "expected_text"),
    [
        (0.1, False, True, "OK"),
        (1e9, False, True, "Set use_sim_time to true"),
        (-1e9, True, True, "Set use_sim_time to false"),
        (-1e9, True, False, "/clock has no publisher"),
    ],
)
def test_wrong_use_sim_time_is_reported(diagnostics, age_s, uses_sim_time, has_clock, expected_text):
    diagnostics.count_output(to_nanoseconds(age_s))
    diagnostics.check_clock(uses_sim_time=uses_sim_time, has_clock=has_clock)
    assert expected_text in diagnostics.report_after(1).message
