"""The networks, and the folder that holds a trained model."""
