"""Gates, bodies and links."""
