"""What the kinds that fit models share: model and split specs, the target, and the features."""
