"""What a method is trained on and judged by."""
