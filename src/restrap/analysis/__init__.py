"""What kinds share: specs, results and chunks, and the methods that several of them use."""
