"""HTTP routes: the extender, probes, metrics and the page."""
