"""What people do with a case. `steps.py` lists it."""
