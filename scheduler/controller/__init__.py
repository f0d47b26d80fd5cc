"""The run loop: it feeds the engine from watches and carries out its decisions."""
