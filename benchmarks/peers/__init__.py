"""The same work in other libraries. They are installed apart, from requirements.txt here."""
