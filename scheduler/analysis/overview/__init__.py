"""How full the nodes are, and what the policy makes of them."""
