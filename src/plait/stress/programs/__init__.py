"""Random programs: what they are made of, what they must do, and running and shrinking them."""
