from hypothesis import given
from hypothesis import strategies as st
from strategies import deterministic

from hierpose_ros.config import Settings, iterate_settings
from hierpose_ros.errors import HierposeError


@deterministic
@given(
    st.sampled_from([name for name, _ in iterate_settings()]),
    st.one_of(st.text(max_size=8), st.floats(), st.integers()),
)
def test_any_setting_round_trips_or_is_rejected_with_its_name(name, value):
    try:
        settings = Settings.from_flat({name: value})
    except HierposeError as error:
        assert name in str(error)
    else:
        assert Settings.from_flat(settings.to_flat()) == settings
