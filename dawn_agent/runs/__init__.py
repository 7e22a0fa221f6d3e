"""Plan, score and submit whole splits."""
