"""Requests and pages in an installation of many people and many certificates."""
