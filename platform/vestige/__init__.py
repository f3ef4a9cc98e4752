"""The Vestige platform: requests, jobs, reviews and certificates."""
