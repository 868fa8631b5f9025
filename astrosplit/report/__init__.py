"""What a split reached and what it left unchecked: one Report, and the ways to show it."""
