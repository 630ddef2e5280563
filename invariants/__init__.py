"""What must hold after every step, and the records that it is read from."""
