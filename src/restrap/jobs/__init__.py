"""What the API and the workers share: job records in Redis, files in storage, and settings."""
