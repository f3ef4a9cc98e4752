"""The processes that run jobs and chores."""
