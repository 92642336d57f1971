"""Tables, partial orders and file readers."""
