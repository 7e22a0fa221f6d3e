"""The four training stages and their losses."""
