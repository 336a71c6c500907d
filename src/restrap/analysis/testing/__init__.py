"""What the hypothesis tests share."""
