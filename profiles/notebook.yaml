# Jupyter, shells and other interactive work.
version: 1

# Waiting for the user to type is no stall.
stall: off
