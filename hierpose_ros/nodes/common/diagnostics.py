"""A node's health: a status for /diagnostics every second, and one log line for each distinct fault."""

import logging
import re
import time
from collections.abc import Callable

from hierpose_ros.messages.typestore import Message, make_message
from hierpose_ros.utils.stamps import to_seconds

logger = logging.getLogger(__name__)

# The levels of diagnostic_msgs/DiagnosticStatus.
LEVEL_OK = 0
LEVEL_WARN = 1
LEVEL_ERROR = 2

OUTPUT_TIMEOUT_S = 3.0
"""After this time without output, the level is ERROR."""
STARTUP_TIMEOUT_S = 15.0
"""Missing input is logged only after this time, because other nodes may still be starting."""
MAX_CLOCK_OFFSET_S = 3600.0
"""Stamps farther than this from the node's clock come from a different time source."""
MAX_LOGGED_FAULTS = 200

_CLOCK_FAULT_KEY = "clock"
_NUMBER_PATTERN = re.compile(r"\b\d+(\.\d+)?\b")


class Diagnostics:
    """Accumulates a node's output rate, frame counts and faults between status reports."""

    def __init__(self, node_name: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._node_name = node_name
        self._clock = clock
        self._dropped_count = 0
        self._skipped_count = 0
        self._output_count = 0
        """Since the last report. The dropped and skipped counts are totals."""
        self._last_report_time_s = clock()
        self._last_output_time_s = clock()
        self._output_age_s: float | None = None
        self._faults: dict[str, str] = {}
        self._skip_reasons: set[str] = set()
        self._logged_faults: set[str] = set()

    @property
    def is_output_stale(self) -> bool:
        return self._clock() - self._last_output_time_s > OUTPUT_TIMEOUT_S

    def count_output(self, age_ns: int) -> None:
        """Count a published result. `age_ns` is the node's ROS time minus the result's stamp."""
        self._output_count += 1
        self._last_output_time_s = self._clock()
        self._output_age_s = to_seconds(age_ns)

    def count_dropped(self, frame_count: int = 1) -> None:
        """Count frames that were discarded under overload."""
        self._dropped_count += frame_count

    def count_skipped(self, reason: str) -> None:
        """Count an invalid frame. `reason` appears in the next report only."""
        self._skipped_count += 1
        self._skip_reasons.add(reason)

    def reset_output_timeout(self) -> None:
        """Restart the output timeout of a node that has just started, has no subscribers, or whose source has ended."""
        self._last_output_time_s = self._clock()
        self._output_age_s = None

    def set_fault(self, key: str, description: str, *, is_logged: bool = False) -> None:
        """Set the persistent fault `key`. An empty `description` clears it. With `is_logged`, the caller logs it."""
        if is_logged:
            self._logged_faults.add(_NUMBER_PATTERN.sub("", description))
        self._faults[key] = description

    def check_clock(self, *, uses_sim_time: bool, has_clock: bool) -> None:
        """Report a wrong `use_sim_time`. The nodes depend only on stamps, but RViz and TF lookups use the clock."""
        fault = ""
        if self._output_age_s is not None and uses_sim_time and not has_clock:
            fault = "use_sim_time is true, but /clock has no publisher. Play the bag with --clock, or set it to false."
        elif self._output_age_s is not None and abs(self._output_age_s) > MAX_CLOCK_OFFSET_S:
            hint = "false" if uses_sim_time else "true, and play the bag with --clock"
            fault = (
                f"The stamps differ from this node's clock by more than {MAX_CLOCK_OFFSET_S:.0f} s. "
                f"Set use_sim_time to {hint}."
            )
        self.set_fault(_CLOCK_FAULT_KEY, fault)

    def build_status(self, get_idle_reason: Callable[[], str]) -> Message:
        """Return a DiagnosticStatus for the interval since the last one, and log its new faults.

        `get_idle_reason` names the missing input. It is used when the output is stale and no fault explains that.
        """
        now_s = self._clock()
        time_since_output_s = now_s - self._last_output_time_s
        is_stale = self.is_output_stale
        faults = [*sorted(self._skip_reasons), *dict.fromkeys(filter(None, self._faults.values()))]
        is_idle = is_stale and faults in ([], [self._faults.get(_CLOCK_FAULT_KEY)])
        if is_idle:
            faults.insert(0, get_idle_reason())
        if not is_idle or time_since_output_s > STARTUP_TIMEOUT_S:
            self._log_new_faults(faults)

        age = "none"
        if self._output_age_s is not None:
            age = f"{self._output_age_s + (time_since_output_s if is_stale else 0):.3f}"
        values = {
            "rate (Hz)": f"{self._output_count / (now_s - self._last_report_time_s):.1f}",
            "age (s)": age,
            "dropped": str(self._dropped_count),
            "skipped": str(self._skipped_count),
        }
        self._output_count = 0
        self._last_report_time_s = now_s
        self._skip_reasons.clear()
        return make_message(
            "diagnostic_msgs/DiagnosticStatus",
            level=LEVEL_ERROR if is_stale else LEVEL_WARN if faults else LEVEL_OK,
            name=self._node_name,
            message=" ".join(faults) or "OK",
            hardware_id="hierpose",
            values=[make_message("diagnostic_msgs/KeyValue", key=key, value=value) for key, value in values.items()],
        )

    def _log_new_faults(self, faults: list[str]) -> None:
        """Log each fault once. Descriptions that differ only in their numbers are the same fault."""
        for fault in faults:
            key = _NUMBER_PATTERN.sub("", fault)
            if key not in self._logged_faults and len(self._logged_faults) < MAX_LOGGED_FAULTS:
                logger.warning("%s", fault)
                self._logged_faults.add(key)
