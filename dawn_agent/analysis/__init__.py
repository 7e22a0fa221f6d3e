"""What a researcher asks after a run: where the points went, and whether a change helped."""
