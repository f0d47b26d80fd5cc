"""The one node, pod or budget that the page has open."""
