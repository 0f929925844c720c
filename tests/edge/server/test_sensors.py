"""Data-channel messages come from outside, so any bytes must be harmless."""

import json

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from walksplat.capture.sources.live.sensors import Sensors

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=6,
)
NEARLY_RIGHT = st.fixed_dictionaries(
    {"type": st.sampled_from(["gravity", "visibility"]) | VALUES},
    optional={"up": st.tuples(st.floats(), st.floats(-2, 2), st.integers(-2, 2)) | VALUES, "hidden": VALUES},
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.binary() | st.text() | (NEARLY_RIGHT | VALUES).map(json.dumps))
@example("[" * 1000)
@example('{"type": "gravity", "up": [0, 0, 0]}')
@example('{"type": "gravity", "up": [1e999, 0, 0]}')
@example('{"type": "gravity", "up": [NaN, 1, 0]}')
@example('{"type": "gravity", "up": [1' + "0" * 400 + ", 0, 0]}")
def test_any_message_leaves_a_unit_vector_or_none(message):
    sensors = Sensors()
    sensors.read(message, now=0)
    assert sensors.up(0) is None or np.isclose(np.linalg.norm(sensors.up(0)), 1)
    assert isinstance(sensors.hidden, bool)


def test_a_reading_goes_stale():
    sensors = Sensors()
    sensors.read('{"type": "gravity", "up": [0, -9.8, 0]}', now=10)
    np.testing.assert_allclose(sensors.up(10.2), [0, -1, 0])
    assert sensors.up(11) is None
