"""The queue, placement, preemption and gangs. A decision is data; nothing here acts on it."""
