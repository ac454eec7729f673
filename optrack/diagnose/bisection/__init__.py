"""One search for what flips a case, over several axes."""
