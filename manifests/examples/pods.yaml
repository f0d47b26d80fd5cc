# A pod opts in by naming the scheduler.
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  schedulerName: loadline
  containers:
    - name: web
      image: nginx:1.29
      resources:
        requests: {cpu: 100m, memory: 64Mi}
        limits: {memory: 128Mi}
---
# A small request with a huge limit. Under policy.yaml it waits for a node that could honour the limit.
apiVersion: v1
kind: Pod
metadata:
  name: greedy
spec:
  schedulerName: loadline
  containers:
    - name: greedy
      image: busybox:1.37
      command: [sleep, "3600"]
      resources:
        requests: {cpu: 100m, memory: 64Mi}
        limits: {memory: 118G}
