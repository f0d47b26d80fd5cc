"""Judges the bindings of other schedulers, which the API server shows to Loadline before it accepts them."""
