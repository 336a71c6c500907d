"""The kinds of job. Each is a folder; `catalog` says what the folder holds."""
