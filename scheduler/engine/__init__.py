"""The queue, placement, eviction and gangs. A decision is data; nothing here acts on it."""
