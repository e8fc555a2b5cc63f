"""The layers, losses and optimisers of neural networks."""
