"""Live operation under load: a quality level that follows how long the work takes."""

_TIME_CONSTANT_SAMPLES = 5
_MIN_SAMPLE_COUNT = 5
_RECOVERY_FRACTION = 0.5
"""Of the time budget."""
_MAX_BACKOFF_SAMPLES = 1280


class LoadController:
    """Raises `level` while the mean duration exceeds `budget_s`, and lowers it when there is time to spare.

    A recovery that overloads at once quadruples the wait before the next, so that the level does not oscillate.
    """

    def __init__(self, budget_s: float, level_count: int) -> None:
        self._budget_s = budget_s
        self._level_count = level_count
        self.level = 0
        """0 is full quality."""
        self._mean_duration_s = 0.0
        self._sample_count = 0
        self._backoff_sample_count = _MIN_SAMPLE_COUNT
        self._has_just_recovered = False

    def add_duration(self, duration_s: float) -> None:
        self._sample_count += 1
        # Clipped, so that one stall, such as a compilation, does not change the level.
        residual_s = min(duration_s, 2 * self._budget_s) - self._mean_duration_s
        self._mean_duration_s += residual_s / min(self._sample_count, _TIME_CONSTANT_SAMPLES)
        if self._sample_count < _MIN_SAMPLE_COUNT:
            return
        has_spare_time = self._mean_duration_s < _RECOVERY_FRACTION * self._budget_s
        if self._mean_duration_s > self._budget_s and self.level < self._level_count - 1:
            is_relapse = self._has_just_recovered and self._sample_count < 4 * _MIN_SAMPLE_COUNT
            self._backoff_sample_count = (
                min(4 * self._backoff_sample_count, _MAX_BACKOFF_SAMPLES) if is_relapse else _MIN_SAMPLE_COUNT
            )
            self._change_level(1)
        elif has_spare_time and self.level > 0 and self._sample_count >= self._backoff_sample_count:
            self._change_level(-1)

    def _change_level(self, step: int) -> None:
        self.level += step
        self._sample_count = 0
        self._has_just_recovered = step < 0
