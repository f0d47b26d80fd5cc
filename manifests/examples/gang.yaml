# Three workers that start together or not at all. It needs the PodGroup CRD.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: training
spec:
  minMember: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: training
    spec:
      schedulerName: loadline
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: 250m, memory: 64Mi}
