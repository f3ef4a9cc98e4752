"""The caseload as a whole: what is due, lists, actions on many, and figures."""
