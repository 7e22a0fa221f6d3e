"""A generated driving dataset, written in NAVSIM's own formats."""
