"""Enrolled people, their photos and their vectors."""
