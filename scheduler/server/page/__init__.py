"""The read-only page that `loadline ui` serves. Its routes are the page's own, and not an API."""
