"""Recomputes a stored run from its log, and verifies every row and digest."""
