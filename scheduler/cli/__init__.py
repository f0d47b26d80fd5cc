"""Commands, rendering and the reading of manifest files."""
