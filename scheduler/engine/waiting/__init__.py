"""The pods that await a decision, and what brings a refused one back."""
