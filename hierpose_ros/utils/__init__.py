"""Arrays, kernel compilation, threads, stamps and image resizing."""
