"""One rule a file. Each kernel returns its value with the evidence for it."""
