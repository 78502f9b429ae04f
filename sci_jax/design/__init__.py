"""Patterns for a micromirror array, and what a choice of them should score."""

KINDS = ("random", "balanced", "shifting", "optimised")
