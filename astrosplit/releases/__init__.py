"""What earlier releases saw, and on which side, so that no source ever changes side."""
