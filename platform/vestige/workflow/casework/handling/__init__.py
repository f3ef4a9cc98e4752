"""What an officer does with an open request, short of ending it."""
