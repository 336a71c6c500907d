"""The pages that people use: the dashboard and the API docs."""
