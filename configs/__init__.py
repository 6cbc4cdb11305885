"""Recipes. `<task>.yaml` is the default of that task."""
