"""Why a pod waits, or where it would go."""
