"""What a user asks for. Only these start runs."""
