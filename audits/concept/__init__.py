"""Test what a text-to-image model still draws."""
