"""Bootstrap intervals for any formula."""
