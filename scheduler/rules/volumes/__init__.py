"""kube-scheduler's rules on volumes, and the choice of a volume for each claim."""
