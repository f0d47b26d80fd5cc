"""Questions put to the engine. None of them changes a cluster."""
