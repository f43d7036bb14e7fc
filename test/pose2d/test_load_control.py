from hierpose_ros.pose2d.load_control import LoadController

COSTS_S = (0.16, 0.1, 0.06, 0.04)


def run_controller(controller, slowdown, sample_count=60):
    levels = []
    for _ in range(sample_count):
        controller.add_duration(slowdown * COSTS_S[controller.level])
        levels.append(controller.level)
    return levels


def test_the_level_settles_at_the_best_that_fits_and_recovers():
    controller = LoadController(0.075, len(COSTS_S))
    assert set(run_controller(controller, slowdown=1)[20:]) == {2}
    assert set(run_controller(controller, slowdown=10)[20:]) == {3}
    assert set(run_controller(controller, slowdown=0.2)[30:]) == {0}


def test_one_stall_does_not_change_the_level():
    controller = LoadController(0.075, len(COSTS_S))
    for duration_s in [0.04] * 10 + [3.0] + [0.04] * 10:
        controller.add_duration(duration_s)
        assert controller.level == 0


def test_a_level_that_overloads_is_retried_ever_more_rarely():
    controller = LoadController(0.075, 2)
    levels = []
    for _ in range(1000):
        controller.add_duration(0.02 if controller.level else 0.3)
        levels.append(controller.level)
    assert 0 < levels[200:].count(0) <= 10
