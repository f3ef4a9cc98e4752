"""Tell other systems what happened: by webhook, or when they ask."""
