"""What `leaderboard` and `ratings` share: from models' joint estimates to a ranked result."""
