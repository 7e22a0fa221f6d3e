"""PDMS and EPDMS on arrays. Nothing here imports torch or the model."""
