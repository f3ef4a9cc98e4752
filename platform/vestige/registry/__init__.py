"""Models, their versions, and who each was trained on."""
