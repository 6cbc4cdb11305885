"""What training minimises, and the assertions on it."""
