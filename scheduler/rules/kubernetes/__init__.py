"""kube-scheduler's rules, but for those on volumes."""
