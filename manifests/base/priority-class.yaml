apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: loadline
# The highest value open to users. Some providers keep the system classes out of other namespaces.
value: 1000000000
description: Loadline's own pods, which must not be preempted by the pods that wait for them.
