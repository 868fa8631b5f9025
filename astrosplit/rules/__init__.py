"""One file for each rule, and what rules have in common."""
