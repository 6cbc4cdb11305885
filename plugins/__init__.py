"""The built-in tasks. A user plugin is imported into this package too."""
