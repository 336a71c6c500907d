"""What the tests share: real services, and ways to talk to them."""
