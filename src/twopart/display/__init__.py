"""Results as documents: for the terminal, as JSON, and as one HTML file."""
