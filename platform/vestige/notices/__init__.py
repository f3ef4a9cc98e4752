"""What the person and the recipients are told, and when it reached them."""
