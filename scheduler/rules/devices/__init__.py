"""Device claims: which nodes can meet a pod's, with which devices, and the writes that say so."""
