"""The dashboard's pages under a large caseload."""
