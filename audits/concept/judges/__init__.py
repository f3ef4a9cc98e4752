"""Judges say whether a picture shows a concept. A file for each."""
