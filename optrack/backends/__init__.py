"""Everything particular to a vendor. A new one is a module with a `BACKEND`, listed in vendors.py."""
