"""The rules that a SchedulingPolicy turns on."""
