"""A folder for the compiler or driver team: the ticket, the IR, the inputs and a reproducer."""
