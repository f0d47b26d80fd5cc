"""The admission listener: the guard, its certificate, and the two lesser webhooks."""
