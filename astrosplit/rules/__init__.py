"""One file for each rule. `rule.py` has the protocol that they follow."""
