"""The kinds of model. `base.py` says what one is, and `catalogue.py` lists them."""
