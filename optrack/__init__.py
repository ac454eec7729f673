"""optrack: what did this commit, driver or toggle break, and which layer did it?"""
