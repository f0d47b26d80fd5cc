apiVersion: v1
kind: Node
metadata: {name: east-1, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: east-2, labels: {topology.kubernetes.io/zone: east}}
status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: west-1, labels: {topology.kubernetes.io/zone: west}}
status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
