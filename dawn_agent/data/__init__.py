"""Readers for logs, splits, maps and cameras. Foreign pickles become plain arrays here."""
