"""Model selection, written once over paths."""
