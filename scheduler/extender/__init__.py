"""Loadline's answers to kube-scheduler, and the bindings that it has promised."""
