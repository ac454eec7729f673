"""Takes one failure apart: bisects it, crosses its two sides, reduces it, and writes its bug report."""
