"""Scripts that make the weights which ship in the package."""
