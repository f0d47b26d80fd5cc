"""How the API server is reached, and as whom: what kubectl makes of the same kubeconfig and flags."""
