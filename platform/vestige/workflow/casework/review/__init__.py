"""An auditor's part in a case."""
