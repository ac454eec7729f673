"""One file an engine, named as the supervisor asks for it. Each sets `ENGINE` to its subclass of `engine.Engine`."""
