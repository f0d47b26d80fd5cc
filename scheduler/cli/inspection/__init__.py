"""What the kubelet will do with a pod: as data, and as text."""
