"""The objects of resource.k8s.io, and the compact records that Loadline keeps of them."""
