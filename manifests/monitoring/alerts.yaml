# Prometheus alert rules, for a scrape job named loadline, and replicas that run with --leader-elect.
groups:
  - name: loadline
    rules:
      - alert: LoadlineHasNoLeader
        expr: absent(leader_election_master_status{job="loadline"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so Loadline's pods are not being scheduled.
          description: Check the Deployment's pods, their logs, and the Lease in their namespace.
      - alert: LoadlinePolicyBroken
        expr: max(loadline_policy_broken{job="loadline"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The policy has never been valid, so every pod waits.
          description: kubectl get schedulingpolicies shows the mistake.
      - alert: LoadlinePolicyRejected
        expr: >-
          max(loadline_policy_rejected{job="loadline"}) == 1
            unless on () loadline_policy_broken{job="loadline"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The latest edit of the policy was rejected, so the one before it is still in force.
          description: kubectl get schedulingpolicies shows the mistake.
      - alert: LoadlineWatchDown
        expr: loadline_watch_live{job="loadline"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot follow {{ $labels.resource }}."
          description: Its cache is out of date. Its log gives the API server's answer.
      - alert: LoadlineAttemptsFailing
        expr: sum(rate(scheduler_schedule_attempts_total{job="loadline", result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Attempts to schedule pods keep ending in an error.
          description: Pods with the reason SchedulerError give the cause, such as a denied binding.
      - alert: LoadlineSlowBindings
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(
            scheduler_scheduling_attempt_duration_seconds_bucket{job="loadline", result="scheduled"}[5m]
          ))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods that fit take over 5 s to be bound.
          description: Look for 429 and 5xx in rest_client_requests_total, and for slow volume provisioning.
      - alert: LoadlineLoopStalling
        # A long pause is a single sample, which a quantile would miss.
        expr: >-
          sum by (instance) (increase(loadline_loop_lag_seconds_count{job="loadline"}[10m]))
            - sum by (instance) (increase(loadline_loop_lag_seconds_bucket{job="loadline", le="2.5"}[10m]))
            > 0.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} kept probes, the Lease and the extender waiting for over 2.5 s."
          description: Remove any CPU limit, check its node's load, and look in its log for slow decisions.
      - alert: LoadlineNodesOvercommitted
        expr: max(loadline_overcommitted_nodes{job="loadline"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The pods of {{ $value }} node(s) request more than is allocatable.
          description: Two schedulers raced where the guard was not reached, or a node shrank. loadline nodes shows which.
      - alert: LoadlineNodesPastPolicy
        expr: max by (pool) (loadline_nodes_past_policy{job="loadline"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} node(s){{ with $labels.pool }} of pool {{ . }}{{ end }} are past the policy."
          description: The policy was tightened, or another scheduler ignores it. loadline nodes lists the pods to move.
      - alert: LoadlinePodWaitingLong
        expr: max(loadline_pod_longest_wait_seconds{job="loadline"}) > 1800
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A pod has waited {{ $value | humanizeDuration }} for a node.
          description: loadline plan --from-cluster lists the pods that wait, and loadline explain says why.
      - alert: LoadlineGangWaitingLong
        expr: max(loadline_gang_longest_wait_seconds{job="loadline"}) > 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A gang has waited {{ $value | humanizeDuration }} to start.
          description: Run loadline explain on a member. If small pods keep taking its room, set gangReserveAfterSeconds.
      - alert: LoadlinePodsRefusedByPolicy
        expr: max(loadline_policy_refused_pods{job="loadline"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Only the policy refuses {{ $value }} pod(s), so an autoscaler may add no node for them.
          description: Run loadline explain on one. Add nodes, lower its limits, or loosen the policy.
      - alert: LoadlineSharedLimitReached
        expr: max(loadline_shared_limit_pods{job="loadline"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} pod(s) wait for a budget or a cluster resource."
          description: More nodes will not help. The policy's status shows what is used up.
      - alert: LoadlineCacheDrifted
        expr: increase(loadline_cache_drift_total{job="loadline"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: An audit found that {{ $labels.instance }} had wrong {{ $labels.resource }} in its cache.
          description: The cache has been mended. A watch lost events, which should never happen.
      - alert: LoadlineWritesBacklogged
        expr: max(loadline_pending_writes{job="loadline"}) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events and pod conditions are not being written as fast as they arise.
          description: Autoscalers read those conditions. Check the API server's load, and --kube-api-qps.
      - alert: LoadlineExtenderRefusedBinding
        expr: >-
          sum(increase(loadline_extender_bind_refusals_total{job="loadline"}[15m])) > 0
            unless on () loadline_guard_working{job="loadline", part="webhook"} == 1
        labels: {severity: warning}
        annotations:
          summary: The extender refused a binding, which kube-scheduler may then have made itself.
          description: Only the guard would stop that. Look in loadline nodes for a node over a limit.
      - alert: LoadlineGuardNotReached
        # Some calls may reach the leader and others not, so one good dry run must not reset this.
        expr: min(min_over_time(loadline_guard_working{job="loadline", part="webhook"}[1m])) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The API server does not reach the guard, so schedulers can race and enforced namespaces wait.
          description: Check the leader's log, the Service loadline-guard, and any firewall before the port 10250.
      - alert: LoadlineFenceDown
        expr: min(loadline_guard_working{job="loadline", part="fence"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server would accept a binding that a former leader sent.
          description: Check the admission policy loadline-fence. After a reinstall, restart the API server.
      - alert: LoadlineGuardRefusing
        # Some collisions are usual whenever nodes join.
        expr: >-
          sum by (result) (rate(loadline_guard_reviews_total{job="loadline", result=~"collision|policy"}[5m]))
            / scalar(sum(rate(loadline_guard_reviews_total{job="loadline"}[5m]))) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The guard keeps refusing over a quarter of other schedulers' bindings ({{ $labels.result }})."
          description: The leader's log names them. The schedulers compete for too little room, or one ignores the policy.
      - alert: LoadlineGuardOverruled
        expr: sum(increase(loadline_guard_reviews_total{job="loadline", result="disagreement"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The guard admitted a pod that it had refused three times, so a node may be overfilled.
          description: The leader's log names the pod. loadline explain shows why Loadline finds no room for it.
