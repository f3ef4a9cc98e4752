"""Audit reports, and the auditor's decision on them."""
