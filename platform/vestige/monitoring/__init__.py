"""What an operator watches an installation by."""
