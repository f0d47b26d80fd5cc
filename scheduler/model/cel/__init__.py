"""Device selectors: CEL expressions, answered as kube-scheduler answers them or refused with a cause."""
