"""Training and evaluating models, on a lab's data or the public sets."""
