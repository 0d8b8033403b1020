class Fault(Exception):
    """A wrong result."""
