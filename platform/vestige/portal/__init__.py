"""The pages that the person sees: the form, and their request's status."""
