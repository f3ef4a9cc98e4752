"""Views of cases. Nothing here changes one."""
