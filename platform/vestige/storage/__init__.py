"""Where the vault, the models and the certificates lie: in the home, or in a bucket."""
