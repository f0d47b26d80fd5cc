"""The longest pause of Loadline's event loop, by its own gauge."""

_GAUGE = "loadline_loop_lag_max_seconds"


def longest_pause(loadline):
    values = [sample.value for sample in loadline.metrics() if sample.name == _GAUGE]
    assert values, f"Loadline exports no {_GAUGE}"
    return max(values)
